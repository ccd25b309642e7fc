--- include now

-- A shallow token bucket that spreads calls evenly. It grants whenever it is
-- not in debt, so a cost of any size fits and later calls wait it off. Rates
-- are per millisecond.
local pace = {}

-- How much rate the bucket banks, in milliseconds: enough to cover a late timer.
pace.BANK = 50

-- Refilling changes nothing. A refund may have left the level above the depth.
function pace.level(meter, rate, depth, at)
  local level = meter.level or depth
  if level >= depth then
    return level
  end
  return math.min(depth, level + rate * math.max(0, (at or now) - meter.at))
end

function pace.set(meter, level)
  meter.level = level
  meter.at = math.max(meter.at or 0, now)
end

-- Takes an amount as of a time. If the meter is already past that, what has refilled since covers some of it.
function pace.take(meter, rate, depth, amount, at)
  local since = math.min(meter.at or at, now) - at
  meter.level = pace.level(meter, rate, depth, at) - math.max(0, amount - rate * math.max(0, since))
  meter.at = math.max(meter.at or 0, at)
end

-- How long until the bucket is out of debt.
function pace.wait(meter, rate)
  return math.max(0, -pace.level(meter, rate, rate * pace.BANK)) / rate
end

-- A large cost that had to wait is paid out of what accrued meanwhile;
-- otherwise that part of the quota would go unused.
function pace.charge(meter, rate, amount, turn)
  local depth = rate * (turn.bank or pace.BANK)
  if amount > 1 and turn.waited then
    depth = depth + math.min(amount, rate * turn.waited)
  end
  pace.take(meter, rate, depth, amount, math.min(turn.at or now, now))
end

function pace.refund(meter, rate, amount)
  local depth = rate * pace.BANK
  pace.set(meter, math.min(depth, pace.level(meter, rate, depth)) + amount)
end

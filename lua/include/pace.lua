--- include now

-- A shallow token bucket that spreads calls evenly. It grants whenever it is
-- not in debt, so a cost of any size fits and later calls wait it off. Rates
-- are per millisecond.
local pace = {}

-- How much rate the bucket banks, in milliseconds: enough to cover a late timer.
pace.BANK = 50

-- Refilling changes nothing. A refund may have left the level above the depth.
function pace.level(meter, rate, depth)
  local level = meter.level or depth
  if level >= depth then
    return level
  end
  return math.min(depth, level + rate * math.max(0, now - meter.at))
end

function pace.set(meter, level)
  meter.level = level
  meter.at = math.max(meter.at or 0, now)
end

-- How long until the bucket is at or above floor.
function pace.wait(meter, rate, floor)
  return math.max(0, floor - pace.level(meter, rate, rate * pace.BANK)) / rate
end

-- A large cost that had to wait is paid out of what accrued meanwhile;
-- otherwise that part of the quota would go unused.
function pace.charge(meter, rate, amount, turn)
  local depth = rate * (turn.bank or pace.BANK)
  if amount > 1 and turn.waited then
    depth = depth + math.min(amount, rate * turn.waited)
  end
  pace.set(meter, pace.level(meter, rate, depth) - amount)
end

function pace.refund(meter, rate, amount)
  local depth = rate * pace.BANK
  pace.set(meter, math.min(depth, pace.level(meter, rate, depth)) + amount)
end

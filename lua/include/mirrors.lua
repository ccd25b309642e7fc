--- include pace

-- A mirror follows one quota that the upstream announces in its headers: what
-- is left of it by the last report and our own spending since. It applies
-- beside the configured limits, so it can only lower them.
local mirrors = {}

-- Brings a mirror up to now: a bucket refills, a window starts again.
function mirrors.advance(mirror)
  if mirror.refills then
    local refill = mirror.amount / mirror.period * math.max(0, now - mirror.at)
    mirror.left = math.min(mirror.amount, mirror.left + refill)
  elseif now >= mirror.ends then
    -- The window may be a sliding one, so go at a pace until a report says.
    mirror.left = mirror.amount
    mirror.ends = now + mirror.period
    mirror.reported = now
    mirror.unsure = true
  end
  mirror.at = math.max(mirror.at, now)
end

-- The pace to keep, if any: short quotas are often enforced in slices.
function mirrors.rate(mirror)
  if mirror.unsure or (mirror.stated and mirror.period <= 60000) then
    return mirror.amount * mirror.fraction / mirror.period
  end
end

function mirrors.wait(mirror, amount, turn)
  mirrors.advance(mirror)
  local rate = mirrors.rate(mirror)
  local ahead = turn.calls > 1 and amount or 0
  -- The margin is for what others spend between two reports.
  local refill = mirror.amount / mirror.period
  local margin = mirror.refills and math.min(mirror.amount / 20, refill * 2000) or math.floor(mirror.amount / 100)
  local need = amount + margin
  if mirror.period > 60000 then
    need = math.max(need, mirror.amount - math.ceil(mirror.amount * turn.reserve) + 1 + ahead)
  end
  -- Whether a cost above the quota can ever pass is for the upstream to say.
  local short = (turn.calls > 1 and need or math.min(need, mirror.amount)) - mirror.left
  local wait = short > 0 and (mirror.refills and short / refill or mirror.ends - now) or 0
  return math.max(wait, rate and pace.wait(mirror.pace, rate, ahead) or 0)
end

-- A negative amount is a refund.
function mirrors.charge(mirror, amount, turn)
  mirrors.advance(mirror)
  mirror.left = math.min(mirror.amount, mirror.left - amount)
  mirror.spent = mirror.spent + amount
  local rate = mirrors.rate(mirror)
  if rate and amount < 0 then
    pace.refund(mirror.pace, rate, -amount)
  elseif rate and not turn.at then
    pace.charge(mirror.pace, rate, math.min(amount, mirror.amount), turn)
  end
end

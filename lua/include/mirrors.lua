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

-- Forgets the quotas that the upstream has long stopped announcing.
function mirrors.prune(record)
  for i = record.mirrors and #record.mirrors or 0, 1, -1 do
    if now > record.mirrors[i].heard + math.max(2 * record.mirrors[i].period, 600000) then
      table.remove(record.mirrors, i)
    end
  end
  record.mirrors = record.mirrors and record.mirrors[1] and record.mirrors
end

-- The pace to keep, if any: short quotas are often enforced in slices.
function mirrors.rate(mirror)
  if mirror.unsure or (mirror.stated and mirror.period <= 60000) then
    return mirror.amount * mirror.fraction / mirror.period
  end
end

-- What to leave: a margin for what others spend between two reports, and of a
-- long quota what background work may not have.
local function margins(mirror, reserve)
  local amount = mirror.amount
  return mirror.refills and math.min(amount / 20, amount / mirror.period * 2000) or math.floor(amount / 100),
    mirror.period > 60000 and reserve < 0.95 and amount - math.ceil(amount * reserve) + 1 or 0
end

function mirrors.wait(mirror, amount, reserve)
  mirrors.advance(mirror)
  local margin, kept = margins(mirror, reserve)
  -- Whether a cost above the quota can ever pass is for the upstream to say.
  local short = math.min(math.max(amount + margin, kept), mirror.amount) - mirror.left
  local wait = short > 0 and (mirror.refills and short * mirror.period / mirror.amount or mirror.ends - now) or 0
  local rate = mirrors.rate(mirror)
  return math.max(wait, rate and pace.wait(mirror.pace, rate) or 0)
end

function mirrors.room(mirror, reserve)
  mirrors.advance(mirror)
  local rate, room = mirrors.rate(mirror), mirror.left - math.max(margins(mirror, reserve))
  return rate and math.min(room, pace.level(mirror.pace, rate, rate * pace.BANK)) or room
end

-- A negative amount is a refund.
function mirrors.charge(mirror, amount, turn)
  mirrors.advance(mirror)
  mirror.left = math.min(mirror.amount, mirror.left - amount)
  mirror.spent = mirror.spent + amount
  local rate = mirrors.rate(mirror)
  if rate and amount < 0 then
    pace.refund(mirror.pace, rate, -amount)
  elseif rate and amount > 0 then
    pace.charge(mirror.pace, rate, math.min(amount, mirror.amount), turn)
  end
end

--- include none
--- include scopes
--- include tally
--- include pace

-- The configured limits of a scope. Paced and rolling limits have a tally,
-- paced and burst limits a bucket, and calendar limits a count that starts
-- again with the window that the caller worked out.
local meters = {}

-- Ten years: a longer wait would not survive JSON.
meters.LONGEST = 315360000000

-- How often a head that waits for a lease looks for dead holders.
local LEASE_POLL = 1000

-- A rolling limit takes over the count of one that it replaces: the same unit, another period.
function meters.inherit(scope, limit)
  local all, best = scope.record.meters or NONE, nil
  for id, meter in pairs(limit.kind == 'rolling' and not all[limit.id] and all or NONE) do
    local replaced = meter.last and string.match(id, '^[^/]*') == limit.unit
    for _, other in ipairs(scope.limits) do
      if other.id == id then
        replaced = false
      end
    end
    best = replaced and (not best or meter.used > all[best].used) and id or best
  end
  if best then
    local old = tally.field(scope, { id = best })
    tally.closed(scope, limit).slots = (state.get(old) or { slots = '' }).slots
    state.delete(old)
    all[limit.id] = all[best]
    all[best] = nil
    scopes.keep(scope, now + tally.span(limit))
  end
  return all[limit.id]
end

function meters.of(scope, limit)
  local all = scope.record.meters or {}
  scope.record.meters = all
  local meter = all[limit.id] or meters.inherit(scope, limit)
  if not meter or (limit.from and limit.from > meter.from) then
    meter = { used = 0, from = limit.from }
    all[limit.id] = meter
  elseif meter.level and meter.level > limit.amount then
    meter.level = limit.amount -- it has been lowered
  end
  return meter
end

function meters.used(scope, limit)
  if limit.kind == 'concurrent' then
    return scope.record.leases or 0
  end
  local meter = meters.of(scope, limit)
  if limit.kind == 'burst' then
    return limit.amount - pace.level(meter, limit.rate, limit.amount)
  end
  return limit.kind == 'calendar' and meter.used or tally.used(scope, limit, meter)
end

-- A reserve is the fraction of a long quota in which a priority may start calls.
local function ceiling(limit, reserve)
  return math.ceil((limit.allowed or limit.amount) * reserve) - 1
end

-- How long until a limit has room for one call of this amount.
function meters.wait(scope, limit, amount, reserve)
  local kind = limit.kind
  if kind == 'concurrent' then
    return meters.used(scope, limit) >= limit.amount and LEASE_POLL or 0
  end
  local meter = meters.of(scope, limit)
  if kind == 'burst' then
    local short = meters.used(scope, limit) + amount - limit.amount
    return short > 0 and short / limit.rate + math.max(0, meter.at and meter.at - now or 0) or 0
  elseif kind == 'paced' then
    return math.max(tally.wait(scope, limit, meter, limit.amount - amount), pace.wait(meter, limit.rate))
  end
  local most = math.max(0, math.min((limit.allowed or limit.amount) - amount, ceiling(limit, reserve)))
  if kind == 'rolling' then
    return tally.wait(scope, limit, meter, most)
  end
  return meter.used > most and limit.to - now or 0
end

-- How much can go at once, however it is split into calls.
function meters.room(scope, limit, reserve)
  local kind, used = limit.kind, meters.used(scope, limit)
  if kind == 'paced' then
    return math.min(limit.amount - used, pace.level(meters.of(scope, limit), limit.rate, limit.rate * pace.BANK))
  elseif kind == 'rolling' or kind == 'calendar' then
    return ceiling(limit, reserve) - used
  end
  return limit.amount - used
end

-- A turn with a time of its own (at) is in the past.
function meters.charge(scope, limit, amount, turn)
  local kind = limit.kind
  if kind == 'concurrent' or amount == 0 then
    return
  end
  local meter, at = meters.of(scope, limit), math.min(turn.at or now, now)
  if kind == 'calendar' then
    meter.used = meter.used + (at >= meter.from and amount or 0)
    scopes.keep(scope, limit.to)
  elseif kind == 'burst' then
    meter.high = pace.level(meter, limit.rate, limit.amount) > limit.amount / 2 and now or meter.high
    pace.take(meter, limit.rate, limit.amount, amount, at)
    scopes.keep(scope, now + math.ceil((limit.amount - meter.level) / limit.rate))
  elseif at > now - tally.span(limit) then
    tally.add(scope, limit, meter, amount, at)
    scopes.keep(scope, now + tally.span(limit))
    if kind == 'paced' and not turn.unpaced then
      pace.charge(meter, limit.rate, amount, turn)
    end
  end
end

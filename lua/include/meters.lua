--- include scopes
--- include tally
--- include pace

-- The configured limits of a scope. Paced and rolling limits have a tally,
-- paced and burst limits a bucket, and calendar limits a count that starts
-- again with the window that the caller worked out.
local meters = {}

-- How often a head that waits for a lease looks for dead holders.
local LEASE_POLL = 1000

function meters.of(scope, limit)
  local all = scope.record.meters or {}
  scope.record.meters = all
  local meter = all[limit.id]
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

-- How long until a limit has room for amount. A turn's reserve is the fraction
-- of a long quota that its priority may start in, and a batch must fit whole.
function meters.wait(scope, limit, amount, turn)
  local kind = limit.kind
  if kind == 'concurrent' then
    return meters.used(scope, limit) + turn.calls > limit.amount and LEASE_POLL or 0
  end
  local meter = meters.of(scope, limit)
  local ahead = turn.calls > 1 and amount or 0
  if ahead >= (limit.allowed or limit.amount) * turn.reserve then
    return 1 -- too large a batch: its calls go one by one
  elseif kind == 'burst' then
    local short = meters.used(scope, limit) + amount - limit.amount
    return short > 0 and short / limit.rate + math.max(0, meter.at and meter.at - now or 0) or 0
  elseif kind == 'paced' then
    local counted = tally.wait(scope, limit, meter, limit.amount - amount)
    return math.max(counted, pace.wait(meter, limit.rate, ahead))
  end
  local allowed = limit.allowed or limit.amount
  local room = math.min(allowed - amount, math.ceil(allowed * turn.reserve) - 1 - ahead)
  if turn.calls == 1 then
    room = math.max(0, room)
  end
  if kind == 'rolling' then
    return tally.wait(scope, limit, meter, room)
  end
  return meter.used > room and limit.to - now or 0
end

-- A charge with a time of its own (turn.at) is in the past, where only counts reach.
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
    local level = pace.level(meter, limit.rate, limit.amount)
    meter.high = level > limit.amount / 2 and now or meter.high
    level = level - math.max(0, amount - limit.rate * (now - at))
    pace.set(meter, level)
    scopes.keep(scope, now + math.ceil((limit.amount - level) / limit.rate))
  elseif at > now - tally.span(limit) then
    tally.add(scope, limit, meter, amount, at)
    scopes.keep(scope, now + tally.span(limit))
    if kind == 'paced' and not turn.at then
      pace.charge(meter, limit.rate, amount, turn)
    end
  end
end

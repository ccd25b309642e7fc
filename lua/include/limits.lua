--- include none
--- include meters
--- include mirrors
--- include guess

-- Everything that limits a scope, configured or learned, as one. A turn is what
-- asks: { cost, calls, reserve }, where more than one call makes a batch.
local limits = {}

-- Returns how long until the scope has room for one call, and which limit takes longest.
function limits.wait(scope, turn)
  local longest, which = 0, nil
  for _, limit in ipairs(scope.limits) do
    local wait = meters.wait(scope, limit, turn.cost[limit.unit] or 0, turn.reserve)
    if wait > longest then
      longest = wait
      which = limit
    end
  end
  for _, mirror in ipairs(scope.record.mirrors or NONE) do
    local wait = mirrors.wait(mirror, turn.cost[mirror.unit] or 0, turn.reserve)
    if wait > longest then
      longest = wait
      which = mirror
    end
  end
  local g = scope.record.guess and guess.of(scope)
  local wait = g and guess.wait(g) or 0
  if wait > longest then
    return math.ceil(wait), guess.SECOND
  end
  return math.ceil(math.min(longest, meters.LONGEST)), which
end

-- Lowers rooms to what the scope can take at once: by unit, and in calls under "#".
function limits.narrow(rooms, scope, reserve)
  local function lower(unit, room)
    rooms[unit] = math.min(rooms[unit] or room, room)
  end
  for _, limit in ipairs(scope.limits) do
    lower(limit.kind == 'concurrent' and '#' or limit.unit, meters.room(scope, limit, reserve))
  end
  for _, mirror in ipairs(scope.record.mirrors or NONE) do
    lower(mirror.unit, mirrors.room(mirror, reserve))
  end
  local g = guess.of(scope)
  local rate = g and guess.rate(g)
  if rate then
    lower('#', pace.level(g, rate, rate * pace.BANK))
  end
end

function limits.charge(scope, turn)
  for _, limit in ipairs(scope.limits) do
    meters.charge(scope, limit, turn.cost[limit.unit] or 0, turn)
  end
  for _, mirror in ipairs(scope.record.mirrors or NONE) do
    mirrors.charge(mirror, turn.cost[mirror.unit] or 0, turn)
  end
  local g = scope.record.guess and guess.of(scope)
  if g and turn.calls > 0 and not turn.at then
    guess.charge(scope, g, turn)
  end
end

-- Returns what a turn takes of a scope: the milliseconds of its slowest pace,
-- and the largest fraction of any limit.
function limits.weigh(scope, turn)
  local time, part = 0, 0
  local function add(amount, capacity, rate)
    time = math.max(time, rate and amount / rate or 0)
    part = math.max(part, amount / capacity)
  end
  for _, limit in ipairs(scope.limits) do
    add(turn.cost[limit.unit] or 0, limit.amount, limit.rate)
  end
  for _, mirror in ipairs(scope.record.mirrors or NONE) do
    add(turn.cost[mirror.unit] or 0, mirror.amount, mirrors.rate(mirror))
  end
  local g = guess.of(scope)
  add(turn.calls, 1000000, g and guess.rate(g))
  return time, part
end

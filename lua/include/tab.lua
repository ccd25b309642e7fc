--- include meters
--- include refunds

-- A tab is room that one plan's limits are known to have for the next few
-- milliseconds, which any instance can take with spend.lua. It holds only while
-- nothing else happens: every other script closes it first, and charges the
-- meters with what was taken.
local tab = {}

local LIFE = 50

-- Rooms are by unit. The tab ends with the shortest slot, so that all of it belongs in one.
function tab.open(id, plan, units, rooms)
  local to = math.min(now + LIFE, (plan.to or now + LIFE + 1) - 1)
  for _, scope in ipairs(plan.scopes) do
    for _, limit in ipairs(scope.limits or {}) do
      local width = math.ceil(limit.period / 100)
      to = math.min(to, now - now % width + width - 1)
    end
  end
  local fields, opened = { 'tab', id, 'tab.from', now, 'tab.to', to }, {}
  for i, unit in ipairs(units) do
    opened[i] = { unit = unit, room = math.floor(rooms[unit]) }
    table.insert(fields, 'tab.' .. i)
    table.insert(fields, opened[i].room)
  end
  redis.call('HSET', STATE, 'tab.opened', cjson.encode({ scopes = plan.scopes, units = opened }), unpack(fields))
end

-- Charges the meters, in memory, with what has been taken from the tab.
function tab.count(text)
  local opened = cjson.decode(text)
  local stored = redis.call('HMGET', STATE, 'tab.to', 'tab.1', 'tab.2', 'tab.3')
  local taken, at = {}, math.min(now, tonumber(stored[1]))
  for i, entry in ipairs(opened.units) do
    taken[entry.unit] = entry.room - tonumber(stored[1 + i])
  end
  for _, planned in ipairs(opened.scopes) do
    local scope = scopes.open(planned.name)
    for _, limit in ipairs(planned.limits or {}) do
      if taken[limit.unit] < 0 then
        refund_meter(scope, limit, -taken[limit.unit], at)
      else
        meters.charge(scope, limit, taken[limit.unit], { at = at })
      end
    end
  end
end

function tab.close(text)
  tab.count(text)
  redis.call('HDEL', STATE, 'tab', 'tab.opened')
end

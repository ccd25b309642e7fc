--- include meters
--- include refunds

-- A tab is room that one plan's limits are known to have for the next few
-- milliseconds. batch.lua opens it, and any instance can take from it with
-- spend.lua. It holds only while nothing else happens: every other script closes
-- it first, and charges the meters with what was taken.
local tab = {}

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

--- include keys

-- Forgets what a budget has spent, learned and been told, but not who is
-- connected to it or what was imported.
local function clear()
  local kept = { instance = true, permit = true, imported = true }
  for _, key in ipairs({ STATE, PAUSES }) do
    for _, field in ipairs(redis.call('HKEYS', key)) do
      local kind = string.match(field, '^(%a+):')
      if kind and not kept[kind] then
        local record = kind == 'scope' and cjson.decode(redis.call('HGET', key, field))
        if record and record.leases then
          redis.call('HSET', key, field, cjson.encode({ leases = record.leases, keep = record.keep }))
        else
          redis.call('HDEL', key, field)
        end
      end
    end
  end
  redis.call('HDEL', STATE, 'tab', 'tab.opened')
  redis.call('DEL', LINE)
end

-- Grants and settles calls against the open tab (include/tab.lua), if they fit.
-- Redis defines a script's functions anew on every run and JSON is slow, so the
-- one that a hot budget runs nearly always has neither.
--
-- args:  the tab's id; the time, or nothing; the caller's own field and its seq;
--        when the oldest permit being settled was granted, or 0; and the net
--        amount of each of the tab's units.
-- reply: now, or 0 if nothing was done and the caller must go the long way.

--- include now

local units = #ARGV - 5
local stored = redis.call('HMGET', KEYS[1], ARGV[3], 'tab', 'tab.from', 'tab.to', 'tab.1', 'tab.2', 'tab.3')
if stored[1] and tonumber(stored[1]) >= tonumber(ARGV[4]) then
  return now
end
if stored[2] ~= ARGV[1] or now > tonumber(stored[4]) or (ARGV[5] ~= '0' and tonumber(ARGV[5]) < tonumber(stored[3])) then
  return 0
end

local writes = { ARGV[3], ARGV[4], 'tab.1', 0, 'tab.2', 0, 'tab.3', 0 }
for i = 1, units do
  local left = tonumber(stored[4 + i]) - tonumber(ARGV[5 + i])
  if left < 0 then
    return 0
  end
  writes[2 + 2 * i] = left
end
redis.call('HSET', KEYS[1], unpack(writes, 1, 2 + 2 * units))
return now

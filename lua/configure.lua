-- Stores a budget's spec, if nobody has changed it since the caller read it.
-- The spec is the caller's business; scripts see only the plans made from it.
--
-- call:  format, stamp (as read; empty for a new budget), restamp (the new one),
--        spec, and clear: whether to forget usage and pauses, in a new epoch.
-- reply: 1 if the spec is now the caller's, else 0.

--- include now
--- include call
--- include clear
--- include changed

local stamp = redis.call('HGET', STATE, 'stamp') or ''
if stamp ~= call.stamp then
  return stamp == call.restamp and 1 or 0
end
redis.call('HSET', STATE, 'format', call.format, 'stamp', call.restamp, 'spec', call.spec)
redis.call('HDEL', STATE, 'tab') -- the next script counts what was taken from it
if stamp == '' then
  redis.call('HSET', STATE, 'born', call.restamp, 'created', now, 'epoch', 0)
  redis.call('HSET', PAUSES, 'born', call.restamp)
  redis.call('DEL', LINE)
end
if call.clear then
  clear()
  redis.call('HSET', STATE, 'epoch', now)
end
changed()
return 1

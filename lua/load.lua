-- Reads a budget's spec, with the time. It writes nothing.
--
-- reply: now, then format, stamp, born, epoch, created, restored and spec, and
--        last the birth mark of the pauses, which is missing if they were lost.

--- include now
--- include keys

local reply = redis.call('HMGET', STATE, 'format', 'stamp', 'born', 'epoch', 'created', 'restored', 'spec')
table.insert(reply, 1, now)
table.insert(reply, redis.call('HGET', PAUSES, 'born'))
for i = 2, 9 do
  reply[i] = reply[i] or ''
end
return reply

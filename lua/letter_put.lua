-- Stores a dead letter, unless it is there already or the queue is full.
--
-- keys:   the index, scored by arrival in microseconds, and the hash of letters.
-- call:   id, most_letters and most_bytes. The letter and its body follow as
--         arguments of their own, since a body is not text.
-- answer: "ok" or "full".

local INDEX, LETTERS = KEYS[1], KEYS[2]
local letter = table.remove(ARGV, 2)
local body = table.remove(ARGV, 2)

--- include call
--- include now

if redis.call('HEXISTS', LETTERS, 'letter:' .. call.id) == 1 then
  return 'ok'
end
local totals = redis.call('HMGET', LETTERS, 'bytes', 'latest')
local bytes = (tonumber(totals[1]) or 0) + #letter + #body
if bytes > call.most_bytes or redis.call('ZCARD', INDEX) >= call.most_letters then
  return 'full'
end
-- No two letters share a score, so that a page can start after any of them.
local arrival = string.format('%d', math.max(now * 1000, (tonumber(totals[2]) or 0) + 1))
redis.call('HSET', LETTERS, 'letter:' .. call.id, letter, 'body:' .. call.id, body,
  'bytes', string.format('%d', bytes), 'latest', arrival)
redis.call('ZADD', INDEX, arrival, call.id)
return 'ok'

-- Stores a dead letter, unless it is there already or the queue is full.
--
-- keys:   the index, scored by arrival in microseconds, and the hash of letters.
-- call:   id, most_letters and most_bytes. The letter and its body are the third
--         and fourth arguments.
-- answer: "ok" or "full".

--- include call
--- include now

local INDEX, LETTERS = KEYS[1], KEYS[2]
local letter, body = ARGV[3], ARGV[4]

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

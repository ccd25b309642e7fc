-- Takes, renews or gives up a replayer's claim on a dead letter, or removes the letter.
--
-- keys:   as for letter_put.
-- call:   id, holder, and action: "hold" (with lease, in milliseconds), "release",
--         "drop", or "finish", which removes it whoever holds it.
-- answer: "ok", "unknown", or "taken" while another holder's claim lasts.

--- include call
--- include now

local INDEX, LETTERS = KEYS[1], KEYS[2]
local letter, body, claim = 'letter:' .. call.id, 'body:' .. call.id, 'claim:' .. call.id

if redis.call('HEXISTS', LETTERS, letter) == 0 then
  return 'unknown'
end
local ends, holder = string.match(redis.call('HGET', LETTERS, claim) or '', '^(%d+) (.*)$')
if holder and holder ~= call.holder and tonumber(ends) > now and call.action ~= 'finish' then
  return 'taken'
end

if call.action == 'hold' then
  redis.call('HSET', LETTERS, claim, string.format('%d %s', now + call.lease, call.holder))
elseif call.action == 'release' then
  redis.call('HDEL', LETTERS, claim)
else
  local size = redis.call('HSTRLEN', LETTERS, letter) + redis.call('HSTRLEN', LETTERS, body)
  redis.call('HDEL', LETTERS, letter, body, claim)
  redis.call('ZREM', INDEX, call.id)
  if redis.call('ZCARD', INDEX) == 0 then
    redis.call('HDEL', LETTERS, 'bytes', 'latest')
  else
    redis.call('HINCRBY', LETTERS, 'bytes', string.format('%d', -size))
  end
end
return 'ok'

-- Lifts an operator's pause and, by force, those that the upstream caused.
--
-- call:   force, and restamp: the new stamp, which makes every instance drop
--         the pauses that it remembers.
-- answer: lifted and kept, how many of each.

--- include once
--- include pauses
--- include changed

return once(function()
  local answer = { lifted = 0, kept = 0 }
  for _, field in ipairs(redis.call('HKEYS', PAUSES)) do
    local pause = field ~= 'born' and state.get(field)
    if pause and pauses.closed(pause) then
      if call.force or field == pauses.MANUAL then
        pause.strikes = field == pauses.MANUAL and pause.strikes or 0
        pauses.lift(field, pause, 5000)
        answer.lifted = answer.lifted + 1
      else
        answer.kept = answer.kept + 1
      end
    end
  end
  if answer.lifted > 0 then
    redis.call('HSET', STATE, 'epoch', now, 'stamp', call.restamp)
    changed()
  end
  return answer
end)

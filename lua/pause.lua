-- An operator's pause of the whole budget. It never shortens one that is running.
--
-- call:   wait, or 0 for the next step of backoff { first, most, jitter };
--         strikes (a step to go on from), reason and by.
-- answer: ends, and fresh: whether anything changed.

--- include once
--- include pauses
--- include changed

return once(function()
  local pause = state.get(pauses.MANUAL) or { ends = 0, strikes = 0 }
  local wait = call.wait
  pause.strikes = math.max(pause.strikes, call.strikes or 0)
  if now >= pause.ends and wait == 0 then
    pause.strikes = pause.strikes + 1
    wait = pauses.backoff(pause, call.backoff)
  end
  local fresh = wait > 0 and now + wait > pause.ends
  if fresh then
    pauses.begin(pause, wait)
    pause.kind = 'operator'
    pause.reason = call.reason
    pause.by = call.by
    state.save(pauses.MANUAL, pause, pause.ends + 86400000)
    changed()
  end
  return { ends = pause.ends, fresh = fresh }
end)

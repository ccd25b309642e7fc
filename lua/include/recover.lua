--- include pauses
--- include changed

-- Notes that the upstream accepted a call. That clears the strikes against its
-- scopes, and opens a closed one if the call was its probe; one made without a
-- permit is, once a probe is due. Returns the kind of pause that it ended, if any.
local function recover(plan, granted, probe)
  local ended
  for _, field in ipairs(plan.pauses) do
    local pause = state.get(field)
    local closed = pause and pauses.closed(pause)
    if closed and pause.probe and (granted and probe and pause.since < granted or not granted and (pause.probed or pause.probe <= now)) then
      ended = pause.kind
      pause.strikes = 0
      pauses.lift(field, pause, 2000)
      changed()
    elseif pause and pause.strikes > 0 and not pause.stop and not (closed and field == pauses.MANUAL) then
      pause.strikes = 0
      state.save(field, pause, now)
    end
  end
  return ended
end

-- Records that the upstream refused a call, and pauses its scope for the fleet.
--
-- call:   one plan, field (of the pause), at (when the call was granted, if it
--         was), calls (how many such refusals), cause, every (how often to probe,
--         if it is a stop), wait (the server's, or 0) and the latest that it can
--         end, least (the wait to keep without one), backoff { first, most,
--         jitter }, reason and by.
-- answer: ends, kind, and fresh: whether this was a new strike.

--- include once
--- include meters
--- include guess
--- include pauses
--- include changed

local MINUTE, DAY = 60000, 86400000

-- This many strikes with no success between them open the breaker.
local STRIKES, COOLDOWN = 5, 10000

-- Narrows down the upstream's rate from two throttles. A deep bucket saves up
-- through pauses, so the average that it accepted between them is its rate. It is
-- known by that average coming out the same again, though we had slowed down.
-- For anything else the last second tells more, unless that was still ramping up:
-- then it is too low, and the guess climbs in haste.
local function estimate(home, g)
  local elapsed = now - g.since
  if not g.starting and g.granted < 5 then
    return
  end
  local average = (g.granted - 1) / math.max(elapsed, g.starting and 1000 or 1)
  local recent = (tally.used(home, guess.SECOND, g) - 1) / guess.SECOND.period
  local agrees = g.average and math.abs(average - g.average) <= 0.03 * average + 1 / elapsed
  local crept = g.base and not g.starting and not g.haste and guess.rate(g) > 1.02 * g.base
  g.deep = agrees and g.granted >= 30 and (g.deep or recent < 0.95 * g.recent) or nil
  g.haste = not agrees and now - (g.resumed or now) < 2000 or nil
  local base = math.max(0.98 * average, g.deep and 0 or (crept and 0.92 or 0.9) * recent)
  -- Refusals that have nothing to do with our rate must not drive it to nothing.
  g.best = math.max(average, (g.best or 0) * 0.5 ^ (elapsed / 20000))
  g.base = math.max(base, g.best / 2, g.starting and 0.002 or 0.0002)
  g.average = not g.starting and average or nil
  g.recent = recent
  g.starting = nil
  g.since = now
  g.granted = 0
end

-- One throttle proves nothing about the rate; it only starts the measurement.
local function slow_down(plan, pause, fresh)
  local list, home = scopes.of(plan)
  local g = guess.of(home)
  if g then
    g.granted = g.granted - call.calls + (fresh and 1 or 0)
  end
  if not fresh then
    return
  elseif g then
    estimate(home, g)
  else
    g = { since = now, granted = 0 }
    home.record.guess = g
  end
  g.resumed = pause.ends
  g.ends = pause.ends + guess.LIFE
  for _, scope in ipairs(list) do
    for _, limit in ipairs(scope.limits) do
      if limit.kind == 'burst' and (scope == home or call.field == 'pause:') then
        local meter = meters.of(scope, limit)
        meter.level = math.min(0, pace.level(meter, limit.rate, limit.amount))
        meter.at = math.min(pause.ends, now + MINUTE)
      end
    end
  end
end

return once(function()
  if call.wait > 0 then
    -- The call may have been held up, by an outage or in being sent again.
    call.wait = math.min(call.wait, call.latest - now)
    if call.wait <= 0 then
      return
    end
  end
  if not state.has_room(call.field) then
    call.field = 'pause:' -- too wide is safer than not at all
  end
  local pause = state.get(call.field) or { since = 0, ends = 0, strikes = 0 }
  -- Calls that were already in flight when the pause began are the same strike.
  local fresh = call.at and call.at > pause.since or not call.at and now >= pause.ends
  local wait, every = call.wait, call.every
  if fresh then
    pause.strikes = pause.strikes + 1
    wait = wait > 0 and wait or every or math.max(call.least, pauses.backoff(pause, call.backoff))
  end
  local stops = every and pause.kind ~= call.cause
  if fresh or stops or (wait > 0 and now + wait > pause.ends) then
    local ends = pause.ends
    if fresh or now >= ends then
      pauses.begin(pause, math.max(wait, ends - now))
    end
    pause.ends = math.max(pause.ends, now + (wait > 0 and wait or every))
    if every then
      pause.kind = call.cause
    elseif pause.strikes >= STRIKES then
      pause.kind = 'breaker'
      pause.ends = math.max(pause.ends, pause.since + COOLDOWN)
    elseif fresh or not pause.stop then
      pause.kind = call.wait > 0 and 'server' or 'backoff'
    end
    pause.stop = pause.kind ~= 'server' and pause.kind ~= 'backoff' or nil
    pause.probe = (pause.stop or pause.ends > now + DAY) and math.min(pause.ends, now + DAY) or nil
    if fresh or every or not pause.stop then
      pause.reason = call.reason
      pause.by = call.by
    end
    state.save(call.field, pause, pause.ends + (pause.stop and DAY or 10 * MINUTE))
    if fresh or stops or pause.ends > ends + 1000 then
      changed()
    end
  end
  if call.cause == 'rate_limited' and call.at then
    slow_down(call.plans[1], pause, fresh)
  end
  return { ends = math.max(pause.ends, now), kind = pause.kind, fresh = fresh }
end)

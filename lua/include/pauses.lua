--- include state
--- include call

-- A pause is { since, ends, kind, reason, by, strikes }: one for each scope that
-- an upstream has throttled, and one that operators set. A stop stays closed
-- until a probe succeeds, and probe is when the next one may go; probed says
-- that one has gone.
local pauses = {}

pauses.MANUAL = 'pause:manual'

function pauses.closed(pause)
  return pause.stop or now < pause.ends
end

-- When a pause ends for the caller. Jitter only adds, and each pause deals the
-- instances a new order.
function pauses.reopens(pause)
  local draw = (call.seed + pause.since % 1000 * 0.618) % 1
  return pause.ends + math.floor(draw * pause.spread)
end

function pauses.begin(pause, length)
  pause.since = now
  pause.ends = now + length
  pause.spread = math.floor(math.max(math.min(length / 4, 1000), math.min(length / 20, 10000)))
  pause.ramp = math.max(250, math.min(length, 2000))
  pause.next = nil
  pause.passed = nil
  pause.probed = nil
end

function pauses.lift(field, pause, ramp)
  pauses.begin(pause, 0)
  pause.spread = 250
  pause.ramp = ramp
  pause.lifted = now
  pause.stop = nil
  pause.probe = nil
  pause.keep = nil
  state.save(field, pause, now + 600000)
end

-- Our own backoff for a pause's latest strike.
function pauses.backoff(pause, backoff)
  local full = math.min(backoff.most, backoff.first * 2 ^ math.min(pause.strikes - 1, 30))
  return math.ceil(full * backoff.jitter)
end

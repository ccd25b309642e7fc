--- include tally
--- include pace

-- The request rate that a scope keeps when no header tells it one. With nothing
-- configured it starts low and grows with each success; after repeated throttles
-- it is what they showed, and climbs as it is used.
local guess = {}

-- The tally of the last second's grants.
guess.SECOND = { id = 'guess', period = 1000 }

-- A guess that has held nobody up for this long is dropped.
guess.LIFE = 60000

function guess.of(scope)
  local g = scope.record.guess
  if g and g.ends <= now then
    g = nil
    scope.record.guess = nil
  end
  return g
end

-- The rate stays flat for some seconds' worth of grants and then rises ever
-- faster, so that it seldom overshoots and still finds room that has opened.
function guess.rate(g)
  if g.starting or not g.base then
    return g.base
  end
  return g.base * math.min(1000, 1 + 0.08 * (g.granted / g.base / (g.haste and 2500 or 25000)) ^ 3)
end

function guess.wait(g)
  local rate = guess.rate(g)
  local wait = rate and pace.wait(g, rate) or 0
  if wait > 0 then
    g.ends = math.max(g.ends, now + guess.LIFE)
  end
  return wait
end

function guess.charge(scope, g, turn)
  local rate = guess.rate(g)
  if rate then
    pace.charge(g, rate, turn.calls, turn)
  end
  g.granted = g.granted + turn.calls
  tally.add(scope, guess.SECOND, g, turn.calls, now)
end

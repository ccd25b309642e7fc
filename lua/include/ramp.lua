--- include pauses

-- Reads what a plan's pauses ask. Returns a refusal, or else what they make of
-- a grant: probes and ramps to note, whether its outcome is wanted, and whether
-- a pause ended lately.
local function read_pauses(plan)
  local refusal, after
  for _, field in ipairs(plan.pauses) do
    local pause = state.get(field)
    if pause then
      after = after or { probes = {}, ramps = {} }
      local wait = pause.stop and pause.probe - now or pauses.reopens(pause) - now
      if pause.probe and pause.probe <= now and pauses.closed(pause) then
        after.probes[field] = pause
      elseif wait > 0 then
        if not refusal or wait > refusal.wait then
          local floor = pause.stop and wait or math.max(0, pause.ends - now)
          refusal = { why = pause.stop and 'stop' or 'pause', wait = wait, floor = floor, pause = field }
        end
      elseif now < pause.ends + pause.ramp then
        after.ramps[field] = pause
      end
      after.report = after.report or pause.strikes > 0
      after.recent = after.recent or now < pause.ends + 10000
    end
  end
  return refusal, after
end

local function ramp_wait(after)
  local wait = 0
  for _, pause in pairs(after.ramps) do
    wait = math.max(wait, math.ceil((pause.next or now) - now))
  end
  return wait
end

-- Spaces out the grants after a pause: from a quarter of the pace up to all of
-- it and, where there is no pace, from five a second upward.
local function climb(after, interval)
  for field, pause in pairs(after.ramps) do
    local done = (now - pause.ends) / pause.ramp
    pause.passed = (pause.passed or 0) + 1
    local gap = math.max(interval / (0.25 + 0.75 * done), pause.ramp / 10 / pause.passed)
    pause.next = math.min(now + math.floor(gap), pause.ends + pause.ramp)
    state.save(field, pause, now)
  end
end

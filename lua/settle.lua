-- Corrects estimates to real costs, and learns from what the upstream answered.
-- Leases are released by the totals that every call carries.
--
-- call:   reports, each with plan, at (when it was granted; absent if it never
--         was), refund and extra (costs), quotas (from the headers), marks (from
--         the grant), accepted (how many calls succeeded), and probe.
-- answer: recovered, the kind of pause that a probe ended.

--- include once
--- include announce
--- include recover

local function refund(scope, cost, at)
  for _, limit in ipairs(scope.limits) do
    if cost[limit.unit] then
      refund_meter(scope, limit, cost[limit.unit], at)
    end
  end
  for _, mirror in ipairs(scope.record.mirrors or NONE) do
    if cost[mirror.unit] and (mirror.refills and at > now - mirror.period or at >= mirror.reported) then
      mirrors.charge(mirror, -cost[mirror.unit])
    end
  end
  scope.freed = true
end

local function by_id(list, id)
  for _, item in ipairs(list or NONE) do
    if item.id == id then
      return item
    end
  end
end

-- A report tells what was left when its call arrived; what we spent since comes
-- off. The mark has our total before and after the call's batch. The report may or
-- may not count the rest of that batch, and whatever else went since the last report.
local function correct(mirror, quota, at, mark)
  mirrors.advance(mirror)
  local most = quota.remaining - math.max(0, mirror.spent - mark.after)
  local least = math.min(most, quota.remaining - (mirror.spent - math.min(mark.before, mirror.counted or 0)))
  if mirror.refills then
    -- The mirror refills at the full rate, so a report can only show that others spend too.
    local refill = mirror.amount / mirror.period * (now - at)
    mirror.left = math.min(mirror.left, quota.remaining, most + refill)
  elseif at >= mirror.reported then
    mirror.left = math.min(most, at > mirror.reported and math.max(least, mirror.left) or mirror.left)
    mirror.ends = now + (quota.reset or mirror.period)
    mirror.unsure = nil
    mirror.counted = mark.after
  end
  mirror.reported = math.max(mirror.reported, at)
  mirror.heard = now
end

local function learn(home, report)
  local record, at = home.record, report.at or now
  record.mirrors = record.mirrors or {}
  for _, quota in ipairs(report.quotas) do
    local mirror = by_id(record.mirrors, quota.id)
    if not mirror and #record.mirrors < 8 then
      mirror = { id = quota.id, left = quota.remaining, spent = 0, at = now, ends = now + 1, reported = at }
      mirror.pace = { level = 0, at = now }
      table.insert(record.mirrors, mirror)
    end
    if mirror then
      if at >= mirror.reported then
        mirror.unit = quota.unit
        mirror.amount = quota.amount
        mirror.refills = quota.refills
        mirror.fraction = quota.fraction
        mirror.stated = quota.period ~= nil
        mirror.period = quota.period or math.max(mirror.period or 1000, quota.reset or 0)
      end
      -- A call with no mark was granted before the mirror began, or had no permit.
      local spent = report.at and 0 or mirror.spent
      correct(mirror, quota, at, by_id(report.marks, quota.id) or { before = spent, after = spent })
      scopes.keep(home, now + mirror.period)
    end
  end
  if record.guess and record.guess.starting then
    record.guess = nil
    home.freed = true
  end
end

-- Each success adds one call a second to a gentle start, until it holds nobody up.
local function accelerate(home, calls)
  local g = guess.of(home)
  if g and g.starting then
    g.base = g.base + calls / 1000
    home.freed = true
    if g.base >= 1 then
      home.record.guess = nil
      home.record.unlimited = true
    end
  end
end

-- A probe that ended without a verdict soon makes way for another.
local function rearm(plan, at)
  for _, field in ipairs(plan.pauses) do
    local pause = state.get(field)
    if pause and pause.stop and pause.since < at then
      pause.probe = math.min(pause.probe, now + 1000)
      state.save(field, pause, now)
    end
  end
end

return once(function()
  local recovered
  for _, report in ipairs(call.reports or NONE) do
    local plan = call.plans[report.plan]
    local list, home = scopes.of(plan)
    for _, scope in ipairs(list) do
      if report.refund then
        refund(scope, report.refund, report.at)
      end
      if report.extra then
        limits.charge(scope, { cost = report.extra, calls = 0 })
      end
    end
    if report.quotas then
      learn(home, report)
    end
    if report.accepted then
      accelerate(home, report.accepted)
      recovered = recover(plan, report.at, report.probe) or recovered
    elseif report.probe then
      rearm(plan, report.at)
    end
  end
  return recovered and { recovered = recovered }
end, announce)

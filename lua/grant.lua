-- Grants a whole lane in one step, where all is plain: room in every configured
-- limit, and no line, pause, lease or learned limit. Otherwise it changes nothing,
-- and the caller goes to acquire. Redis defines a script's functions anew on
-- every run, so the usual case is worth a script that has few.
--
-- call:   one plan, and cost, calls and reserve, which make it a turn.
-- answer: granted.

--- include begin
--- include meters

local plan = call.plans[1]
local declined = not instance or instance.held
for _, field in ipairs(plan.pauses) do
  local pause = state.get(field)
  declined = declined or pause and (pause.strikes > 0 or pause.stop or now < pause.ends + 10000)
end

local list = scopes.of(plan)
for _, scope in ipairs(list) do
  declined = declined or not scope.record.keep and scope.limits[1] or scope.record.line or scope.record.mirrors or scope.record.guess
  for _, limit in ipairs(scope.limits) do
    declined = declined or meters.wait(scope, limit, call.cost[limit.unit] or 0, call) > 0
  end
end
if declined then
  return { now, '{}' }
end

for _, scope in ipairs(list) do
  for _, limit in ipairs(scope.limits) do
    meters.charge(scope, limit, call.cost[limit.unit] or 0, call)
  end
end
scopes.save()
state.save(own, instance, now)
return finish({ granted = call.calls })

-- Charges calls that have already happened, even past the limits.
--
-- call:   charges (plan, cost, calls, and at unless it was just now), usage
--         (rows), and imports: names under which this is done at most once.
-- answer: skipped, if it was imported before; recovered, as from settle.

--- include once
--- include limits
--- include recover
--- include usage

return once(function()
  local FOREVER = 9000000000000
  for _, name in ipairs(call.imports or NONE) do
    if state.get('imported:' .. name) then
      return { skipped = true }
    end
  end
  for _, name in ipairs(call.imports or NONE) do
    state.save('imported:' .. name, {}, FOREVER)
  end
  local granted, recovered = 0, nil
  for _, charge in ipairs(call.charges or NONE) do
    local plan = call.plans[charge.plan]
    for _, scope in ipairs((scopes.of(plan))) do
      limits.charge(scope, charge)
    end
    if not charge.at then
      granted = granted + charge.calls
      recovered = recover(plan)
    end
  end
  usage.note(call.usage, granted, 0)
  return recovered and { recovered = recovered }
end)

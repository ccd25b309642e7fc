--- include begin
--- include sweep

-- Runs the operation of a numbered call, which returns its answer. One that can
-- move a line passes announce too.
local function once(operation, announce)
  if not instance then
    sweep()
    instance = {}
  end
  if call.held or instance.held then
    leases.set(instance, call.held or NONE)
  end
  instance.absent = nil
  state.save(own, instance, now)
  local answer = operation() or { done = true }
  for _, scope in pairs(announce and scopes.opened or NONE) do
    if scope.record.line then
      announce(scope, answer)
    end
  end
  scopes.save()
  return finish(answer)
end

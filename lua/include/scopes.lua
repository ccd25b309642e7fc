--- include state

-- A scope is the part of a budget that some limits cover. Its one record holds
-- their meters, what was learned about it, its open leases and its line.
local scopes = { opened = {} }

-- Returns { name, record, limits }. The limits come from the caller's plan.
function scopes.open(name, limits)
  local scope = scopes.opened[name]
  if not scope then
    scope = { name = name, record = state.get('scope:' .. name) or {} }
    scopes.opened[name] = scope
  end
  scope.limits = limits or scope.limits or {}
  return scope
end

-- Opens a plan's scopes, narrowest first. Its home is the one that learns.
function scopes.of(plan)
  local list = {}
  for i, scope in ipairs(plan.scopes) do
    list[i] = scopes.open(scope.name, scope.limits)
  end
  return list, list[plan.home]
end

-- Keeps a scope at least until the given time.
function scopes.keep(scope, time)
  scope.record.keep = math.max(scope.record.keep or 0, time)
end

function scopes.save()
  local IDLE = 3600000
  for name, scope in pairs(scopes.opened) do
    local field = 'scope:' .. name
    if next(scope.record) and (name == '' or state.has_room(field)) then
      state.save(field, scope.record, now + IDLE)
    end
  end
end

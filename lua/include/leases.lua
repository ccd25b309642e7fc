--- include scopes

-- A scope counts its open permits, and each holder's record says how many of
-- them are its own, so that they can be taken back when it falls silent.
local leases = {}

function leases.add(holder, name, n)
  local scope = scopes.open(name)
  local held = holder.held or {}
  local total = (held[name] or 0) + n
  held[name] = total > 0 and total or nil
  holder.held = next(held) and held or nil
  scope.record.leases = math.max(0, (scope.record.leases or 0) + n)
  scope.freed = scope.freed or n < 0
end

-- Makes a holder's leases what it says they are. Totals, unlike releases, can
-- be repeated or lost without harm.
function leases.set(holder, held)
  for name, n in pairs(holder.held or {}) do
    if not held[name] then
      leases.add(holder, name, -n)
    end
  end
  for name, n in pairs(held) do
    local known = holder.held and holder.held[name] or 0
    if n ~= known then
      leases.add(holder, name, n - known)
    end
  end
end

-- Keeps a permit in the store, for a holder that is not an instance, so that any
-- instance can renew or end it.
--
-- call:   id, and action: "put" (with permit, and scopes: where it has leases),
--         "renew" or "take".
-- answer: permit, unless it has ended or expired; ends, when it will.

--- include once
--- include announce

-- A permit without leases holds nobody up, so it can wait long for its cost,
-- unless so many are never ended that they crowd the budget.
local PATIENCE, CROWDED = 3600000, 10000

return once(function()
  local field = 'permit:' .. call.id
  local record = state.get(field)
  if call.action == 'put' then
    sweep()
    record = { permit = call.permit }
    for _, name in ipairs(call.scopes or NONE) do
      leases.add(record, name, 1)
    end
  elseif not record then
    return
  end
  if call.action == 'take' then
    remove(field, record)
  else
    state.save(field, record, now + ((record.held or redis.call('HLEN', STATE) > CROWDED) and LEASE or PATIENCE))
  end
  return { permit = record.permit, ends = record.keep }
end, announce)

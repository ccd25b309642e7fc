-- An instance's heartbeat: renews its leases, takes its usage, and hands it the
-- share of the budget that it may spend if it loses the store.
--
-- call:   name, share, demand (its recent use; 0 wants no share), usage, granted,
--         throttled, flows (how many wait in each), watch (further records to
--         send back), and goodbye with leaving, the heads of an instance that is closing.
-- answer: share, fleet (how many instances there are), and short: beat again soon.

--- include once
--- include announce
--- include changed
--- include usage

return once(function(instance)
  usage.note(call.usage, call.granted, call.throttled)
  sweep()
  call.watch = call.watch or NONE
  for _, field in ipairs(call.watch) do
    state.get(field)
  end
  if call.goodbye then
    for _, head in ipairs(call.leaving or NONE) do
      line.leave(head)
    end
    remove('instance:' .. call.instance, instance)
    return
  end

  -- If the store has lost the fleet, all keep the shares that they have until all have been heard.
  local fleet = state.get('fleet') or { size = 0, share = 0, demand = 0, frozen = call.share > 0 and now + 5000 or 0 }
  state.save('fleet', fleet, now + 2 * call.keep)
  local others = math.max(0, fleet.share - (instance.share or 0))
  fleet.size = fleet.size + (instance.share and 0 or 1)
  fleet.demand = math.max(0, fleet.demand - (instance.demand or 0)) + call.demand
  local wanted = now < fleet.frozen and call.share or call.demand > 0 and call.demand / fleet.demand or 0
  -- It gets only what the others have already given up, so shares never sum past 1.
  instance.share = math.max(0, math.min(wanted, 1 - others))
  instance.demand = call.demand
  instance.name = call.name
  instance.flows = call.flows
  instance.seen = now
  fleet.share = others + instance.share
  -- A newcomer should not have to wait for the others' next heartbeats, unless they are very many.
  -- Those who do not give way in a few seconds are deaf or dead.
  instance.starved = instance.share < wanted / 2 and (instance.starved or now) or nil
  local short = instance.starved and now < instance.starved + 3000 and fleet.size <= 50
  if short and now >= (fleet.nudged or 0) + 1000 then
    fleet.nudged = now
    changed()
  end
  return { share = instance.share, fleet = fleet.size, short = short }
end, announce)

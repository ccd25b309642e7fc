--- include none
--- include call
--- include sweep
--- include tab

-- Runs an operation once, however often it is sent. An instance numbers its
-- calls and makes one at a time, so its record need only hold the last answer.
-- An operation that can move a line passes announce too.
--
-- call:  stamp (of the spec that the caller has), instance, seq, after (its
--        last seq that was answered), keep (ms to remember the instance), held
--        (its leases by scope), waiting, and plans.
-- plan:  what applies to one kind of request: scopes { name, limits }, the index
--        of its home scope, pauses (fields), and from and to, between which its
--        calendar windows are right.
-- reply: { now } if the caller must load the spec again. Otherwise now, the
--        instance's record with the answer in it (behind, if the store lacks calls
--        that it answered), and then the fields and texts of the plans' records,
--        which the caller keeps against a lost store. A call with a watch list
--        gets those records too, and an empty text for each that is absent.
local function once(operation, announce)
  local own = 'instance:' .. call.instance
  local fields, pause_fields = { 'stamp', 'tab.opened', own }, { 'born' }
  for _, plan in ipairs(call.plans or NONE) do
    if plan.to and (now < plan.from or now >= plan.to) then
      return { now }
    end
    for _, scope in ipairs(plan.scopes) do
      fields[#fields + 1] = 'scope:' .. scope.name
    end
    for _, field in ipairs(plan.pauses) do
      pause_fields[#pause_fields + 1] = field
    end
  end
  state.prefetch(STATE, fields)
  state.prefetch(PAUSES, pause_fields)
  local texts, instance = state.texts, state.get(own)
  if instance and call.seq <= instance.seq then
    return { now, texts[own] }
  elseif texts.stamp ~= call.stamp or not texts.born then
    return { now }
  elseif (instance and instance.seq or 0) < (call.after or 0) then
    return { now, '{"answer":{"behind":true}}' } -- such as a replica that took over
  end

  if texts['tab.opened'] then
    tab.close(texts['tab.opened'])
  end
  if not instance then
    sweep()
    instance = {}
  end
  if call.held or instance.held then
    leases.set(instance, call.held or NONE)
  end
  instance.seq = call.seq
  instance.waiting = call.waiting
  instance.absent = nil
  state.save(own, instance, now + LEASE)
  instance.answer = operation(instance) or { done = true }
  for _, scope in pairs(announce and scopes.opened or NONE) do
    if scope.record.line then
      announce(scope, instance.answer)
    end
  end
  instance.keep = now + (instance.held and LEASE or call.keep)
  scopes.save()
  state.commit()

  local reply = { now, texts[own] or '{}' } -- a goodbye leaves no record
  for _, list in ipairs({ fields, pause_fields, call.watch }) do
    for _, field in ipairs(list) do
      if (texts[field] or call.watch) and field ~= own and string.find(field, ':', 1, true) then
        reply[#reply + 1] = field
        reply[#reply + 1] = texts[field] or ''
      end
    end
  end
  return reply
end

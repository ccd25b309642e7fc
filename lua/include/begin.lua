--- include none
--- include call
--- include state

-- Begins a numbered call, or answers at once one that is a repeat or out of
-- date. An instance makes one call at a time, so to make each take effect once
-- its record need only hold the last answer.
--
-- call:  stamp (of the spec that the caller has), instance, seq, keep (ms to
--        remember the instance), held (its leases by scope), waiting, and plans.
-- plan:  what applies to one kind of request: scopes { name, limits }, the index
--        of its home scope, pauses (fields), and from and to, between which its
--        calendar windows are right.
-- reply: { now } if the caller must load the spec again. Otherwise now, the
--        instance's record with the answer in it, and then the fields and texts
--        of the plans' records, which the caller keeps against a lost store.
local own = 'instance:' .. call.instance
local fields, pause_fields = { 'stamp', own, nil }, { 'born', nil, nil }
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
local stamp, born = state.prefetch(STATE, fields), state.prefetch(PAUSES, pause_fields)
local instance = state.get(own)
if instance and call.seq <= instance.seq then
  return { now, state.texts[own] }
elseif stamp ~= call.stamp or not born then
  return { now }
end

local function add_texts(reply, list, first)
  for i = first, #list do
    local text = state.texts[list[i]]
    if text then
      reply[#reply + 1] = list[i]
      reply[#reply + 1] = text
    end
  end
end

-- Writes what the call changed, and returns its reply.
local function finish(answer)
  instance.seq = call.seq
  instance.answer = answer
  instance.waiting = call.waiting
  instance.keep = now + (instance.held and LEASE or call.keep)
  state.commit()
  local reply = { now, state.texts[own] or '{}', nil, nil }
  add_texts(reply, fields, 3)
  add_texts(reply, pause_fields, 2)
  add_texts(reply, call.watch or NONE, 1)
  return reply
end

-- Grants what it can to the waiters at the front of an instance's lanes, and
-- puts the first one that must wait in line.
--
-- call:   seed (for jitter), leaving (heads to take out of line), tab { id, units }
--         to have one opened for the first ask, and asks, one for each lane:
--         plan, flow, weight, reserve, head (its place so far), turns (its first
--         waiters: cost, ticket, waited), more (others wait behind those), batch
--         (all its waiters as one turn), and try (take no place).
-- answer: tab, if one was opened, and asks, each with granted, and marks, report
--         and probe for the permits. If a waiter remains: why (pause, stop, limit,
--         lease, line, full or next), wait, floor, its head, shaky (rely on no
--         message), and the pause or limit that holds it up.

--- include once
--- include announce
--- include ramp
--- include batch

-- How long a probe has to answer before another may go.
local PROBE = 30000

-- With nothing configured and nothing learned, a scope starts gently.
local function start_gently(home)
  local record = home.record
  if not record.mirrors and not record.unlimited and not guess.of(home) then
    record.guess = { starting = true, base = 0.004, granted = 0, since = now, ends = now + guess.LIFE }
  end
end

-- Returns why a turn cannot have a scope now, if it cannot.
local function shortfall(scope, turn, ramp)
  local wait, limit = limits.wait(scope, turn)
  if limit and limit.kind == 'concurrent' then
    sweep()
    local again, still = limits.wait(scope, turn)
    wait = again
    limit = still
  end
  if limit and limit.kind == 'concurrent' then
    return { why = 'lease', wait = wait, floor = 0, limit = limit.id }
  elseif wait > 0 or ramp > 0 then
    return { why = 'limit', wait = math.max(wait, ramp), floor = wait, limit = limit and limit.id }
  end
end

-- Returns why a turn must wait at a scope, and leaves it in that scope's line.
-- It holds up nobody but those who need the same scope.
local function stand(scope, ask, turn, refusal)
  local head, flow = line.join(scope, ask.flow, turn.ticket)
  local queue = scope.record.line
  if line.front(scope, head) ~= head then
    local ahead = math.min(limits.weigh(scope, turn), 60000) * math.max(1, line.rank(scope, head, flow))
    if refusal or not (line.is_unclaimed(queue) or head == ask.head and line.is_near(queue, ahead)) then
      refusal = refusal or { floor = 0 }
      refusal.why = 'line'
      refusal.shaky = line.is_shaky(queue)
      refusal.wait = math.ceil(math.max(0, queue.due - now) + 0.98 * ahead)
    end
  elseif refusal and not ask.try then
    refusal.wait = math.min(refusal.wait, line.CHECK)
    queue.front = head
    queue.asked = true
    queue.due = now + refusal.wait
  end
  if refusal and not ask.try then
    refusal.head = head
  else
    line.leave(head)
  end
  return refusal
end

-- Takes a turn's cost from every scope. Returns the time that it takes at the slowest pace.
local function take(instance, list, ask, turn, weighed)
  local slowest = 0
  for _, scope in ipairs(list) do
    if weighed or scope.record.line then
      local interval, part = limits.weigh(scope, turn)
      slowest = math.max(slowest, interval)
      if scope.record.line then
        line.serve(scope, ask.flow, part * 1000 / ask.weight)
      end
    end
    limits.charge(scope, turn)
    for _, limit in ipairs(scope.limits) do
      if limit.kind == 'concurrent' then
        leases.add(instance, scope.name, turn.calls)
      end
    end
  end
  return slowest
end

-- Serves a lane's waiters one by one. Returns how many it granted, and why no more.
local function serve_each(instance, list, home, ask, after)
  local interval = 0
  for i, turn in ipairs(ask.turns) do
    turn.calls = 1
    turn.reserve = ask.reserve
    if after and after.recent then
      turn.bank = 20
      turn.waited = nil
    end
    -- Turns of under a millisecond are too short to hand from process to process.
    local keeps_turn = interval > 0 and interval < 1
    local last = ask.more and i == #ask.turns
    for _, scope in ipairs(list) do
      local refusal = shortfall(scope, turn, after and scope == home and ramp_wait(after) or 0)
      if last and not refusal and scope == list[#list] then
        refusal = { why = 'next', wait = 0, floor = 0 }
      end
      if refusal or (scope.record.line and not keeps_turn) then
        refusal = stand(scope, ask, turn, refusal)
      end
      if refusal then
        return i - 1, refusal
      end
    end
    interval = take(instance, list, ask, turn, after)
    if after then
      climb(after, interval)
      if next(after.probes) then
        return 1, { why = 'next', wait = 0, floor = 0 }
      end
    end
  end
  return #ask.turns
end

local function serve(instance, ask)
  local plan = call.plans[ask.plan]
  local refusal, after = read_pauses(plan)
  local narrowest = plan.scopes[1]
  if not refusal and narrowest.name ~= '' and not state.get('scope:' .. narrowest.name) then
    sweep() -- each new scope pays for removing old ones
    if not state.has_room('scope:' .. narrowest.name) then
      refusal = { why = 'full', wait = 60000, floor = 60000 }
    end
  end
  if refusal then
    return refusal
  end

  local list, home = scopes.of(plan)
  local record, marks = home.record, {}
  mirrors.prune(record)
  for i, mirror in ipairs(record.mirrors or NONE) do
    marks[i] = { id = mirror.id, before = mirror.spent }
  end
  if plan.unknown then
    start_gently(home)
  end
  local batch = ask.batch
  local answer
  if batch and not (after and (next(after.probes) or next(after.ramps))) and fits(batch, rooms_of(list, ask.reserve)) then
    take(instance, list, ask, batch)
    answer = { granted = batch.calls }
  else
    local granted, why = serve_each(instance, list, home, ask, after)
    answer = why or {}
    answer.granted = granted
  end

  if answer.granted > 0 then
    for i, mark in ipairs(marks) do
      mark.after = record.mirrors[i].spent
    end
    answer.marks = marks[1] and marks
    answer.report = (after and after.report) or (record.guess and record.guess.starting) or nil
    for field, pause in pairs(after and after.probes or NONE) do
      pause.probe = now + (pause.stop and PROBE or 86400000)
      state.save(field, pause, now)
      pause.probed = true
      answer.probe = true
    end
  end
  return answer
end

return once(function(instance)
  for _, head in ipairs(call.leaving or NONE) do
    line.leave(head)
  end
  local answers
  for i, ask in ipairs(call.asks or NONE) do
    if ask.head then
      line.leave(ask.head)
    end
    answers = answers or {}
    answers[i] = serve(instance, ask)
  end
  return answers and { asks = answers, tab = call.tab and open_tab(call.asks[1]) }
end, announce)

--- include scopes
--- include call

-- Each scope has a line of heads: the first waiter of each lane of each
-- instance. A head is "scope \n flow \n ticket" in one sorted set, where a flow
-- is a priority and a workflow, and tickets sort by arrival. Of the best
-- priority, the flow that has been served least for its weight goes first.
local line = {}

-- How long the front may be late before it loses its place.
line.GRACE = 250

-- For a while after that, messages may not be getting through: a turn that is
-- only this late goes to whoever asks, so that the quota is still used.
local SHAKY, SHAKY_GRACE = 10000, 10

-- Heads that ask by their timers cannot keep an order finer than this.
local NEAR = 20

-- The front asks at least this often, so that a dead one is soon noticed.
line.CHECK = 5000

local function find(queue, name)
  for _, flow in ipairs(queue.flows) do
    if flow.name == name then
      return flow
    end
  end
end

local function first_flow(queue)
  local best
  for _, flow in ipairs(queue.flows) do
    if flow.heads > 0 and (not best or flow.priority < best.priority
      or (flow.priority == best.priority and flow.served < best.served)) then
      best = flow
    end
  end
  return best
end

local function prefix(scope, name)
  return scope.name .. '\n' .. name .. '\n'
end

-- Returns the instance and the lane that a head belongs to.
function line.owner(head)
  return string.match(head, '\n%d+ (%S+) (%d+)$')
end

function line.join(scope, name, ticket)
  local queue = scope.record.line or { flows = {}, clock = { 0, 0, 0 }, due = now }
  scope.record.line = queue
  local flow = find(queue, name)
  if not flow then
    flow = { name = name, priority = tonumber(string.sub(name, 1, 1)), served = 0, heads = 0 }
    table.insert(queue.flows, flow)
  end
  -- An idle flow's share was lent out, not saved up.
  flow.served = math.max(flow.served, queue.clock[flow.priority])
  local head = prefix(scope, name) .. ticket
  flow.heads = math.max(1, flow.heads + redis.call('ZADD', LINE, 0, head))
  return head, flow
end

function line.leave(head)
  local name, flow_name = string.match(head, '^([^\n]*)\n([^\n]*)')
  local queue = scopes.open(name).record.line
  local flow = queue and find(queue, flow_name)
  if redis.call('ZREM', LINE, head) == 1 and flow then
    flow.heads = flow.heads - 1
  end
end

-- An instance that misses one turn loses all its places until it calls again.
local function is_absent(queue, head)
  local id = line.owner(head)
  local field = 'instance:' .. id
  if head ~= queue.front then
    local holder = state.get(field)
    return not holder or holder.absent
  elseif now <= queue.due + line.GRACE then
    return false
  end
  queue.missed = now
  local holder = id ~= call.instance and state.get(field)
  if holder then
    state.save(field, holder, now).absent = true
  end
  return true
end

-- Returns the first two heads, dropping absent ones but never the asker.
function line.front(scope, asker)
  local queue = scope.record.line
  local flow, dropped = first_flow(queue), 0
  while flow do
    local from = prefix(scope, flow.name)
    local heads = redis.call('ZRANGEBYLEX', LINE, '[' .. from, '(' .. from .. '~', 'LIMIT', 0, 2)
    if not heads[1] then
      flow.heads = 0
    elseif heads[1] == asker or dropped == 32 or not is_absent(queue, heads[1]) then
      return heads[1], heads[2]
    else
      line.leave(heads[1])
      dropped = dropped + 1
    end
    flow = first_flow(queue)
  end
end

function line.is_shaky(queue)
  return queue.missed and now < queue.missed + SHAKY
end

function line.is_unclaimed(queue)
  return line.is_shaky(queue) and now > queue.due + SHAKY_GRACE
end

-- Whether a head that far from the front may go now. Nobody passes a front that
-- has asked and been told when, or one far from Redis could starve.
function line.is_near(queue, ahead)
  return not queue.asked and ahead > 0 and ahead <= NEAR
end

-- Counts the heads that are sure to go before this one.
function line.rank(scope, head, flow)
  local rank = redis.call('ZLEXCOUNT', LINE, '[' .. prefix(scope, flow.name), '(' .. head)
  for _, other in ipairs(scope.record.line.flows) do
    if other.priority < flow.priority then
      rank = rank + other.heads
    elseif other.priority == flow.priority and other.served < flow.served and other.heads > 0 then
      rank = rank + 1
    end
  end
  return rank
end

function line.serve(scope, name, amount)
  local queue = scope.record.line
  local flow = find(queue, name)
  if flow then
    queue.clock[flow.priority] = math.max(queue.clock[flow.priority], flow.served)
    flow.served = flow.served + amount
  end
end

-- Forgets the idle flows that owe nothing, and any beyond a few that do.
function line.tidy(queue)
  local flows, owing = {}, 0
  for i = #queue.flows, 1, -1 do
    local flow = queue.flows[i]
    local owes = flow.heads <= 0 and flow.served > queue.clock[flow.priority] and owing < 16
    if flow.heads > 0 or owes then
      table.insert(flows, 1, flow)
      owing = owing + (owes and 1 or 0)
    end
  end
  queue.flows = flows
end

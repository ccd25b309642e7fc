-- Reads one page of a budget's records, with each scope's meters brought up to
-- now by the same code that enforces them. It writes nothing.
--
-- call:  cursor, and limits: all that are configured, each with scoped: the
--        name of its scopes, less the key and the model themselves.
-- reply: now, the next cursor, then fields and texts. A scope's text is
--        { gauges, flows }; pauses come with the first page.

--- include call
--- include none
--- include tab
--- include mirrors
--- include guess

local function gauges(scope)
  local list, record = {}, scope.record
  local scoped = string.gsub(string.gsub(scope.name, 'key=[^&]*', 'key='), 'model=[^&]*', 'model=')
  for _, limit in ipairs(call.limits or NONE) do
    local counted = limit.scoped == scoped and (limit.kind == 'concurrent' and record.leases or meters.inherit(scope, limit))
    if counted then
      local wait = meters.wait(scope, limit, 1, 1)
      table.insert(list, { id = limit.id, used = meters.used(scope, limit), wait = math.ceil(math.min(wait, meters.LONGEST)) })
    end
  end
  for _, mirror in ipairs(record.mirrors or NONE) do
    local wait = mirrors.wait(mirror, 1, 1)
    table.insert(list, {
      id = mirror.id, source = 'headers', unit = mirror.unit, amount = mirror.amount, period = mirror.period,
      used = mirror.amount - mirror.left, wait = math.ceil(math.min(wait, meters.LONGEST)),
    })
  end
  local g = guess.of(scope)
  if g and g.base then
    table.insert(list, {
      id = 'guess', source = g.starting and 'start' or 'throttles', unit = 'requests', period = 60000,
      amount = guess.rate(g) * 60000, used = math.max(0, math.min(g.granted, tally.used(scope, guess.SECOND, g) * 60)),
    })
  end
  return list[1] and list
end

local opened = redis.call('HGET', STATE, 'tab.opened')
if opened then
  tab.count(opened)
end
local page = redis.call('HSCAN', STATE, call.cursor, 'COUNT', 50)
local reply = { now, page[1] }
for i = 1, #page[2], 2 do
  local field, text = page[2][i], page[2][i + 1]
  local kind, name = string.match(field, '^(%a+):(.*)')
  if kind == 'scope' then
    state.texts[field] = text
    local scope = scopes.open(name, call.limits)
    text = cjson.encode({ gauges = gauges(scope), flows = scope.record.line and scope.record.line.flows, of = name })
  end
  if kind and kind ~= 'slots' then
    table.insert(reply, field)
    table.insert(reply, text)
  end
end
if call.cursor == '0' then
  for _, item in ipairs(redis.call('HGETALL', PAUSES)) do
    table.insert(reply, item)
  end
end
return reply

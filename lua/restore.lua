-- Puts back what an instance remembers, after the store lost it or may have.
-- The newest epoch wins, and within it the highest count and the latest pause,
-- so any number of instances can do this any number of times.
--
-- call:  epoch, plans, records (texts by field), lost (the store did forget),
--        and restamp: a new stamp and birth mark, should all have to restore again.
-- reply: 1 if the caller's memory counted, else 0.

--- include call
--- include tab
--- include pauses
--- include clear
--- include changed

-- Others need a moment to put back what only they remember.
local SETTLING = 1500

local function remembered(field)
  local text = call.records and call.records[field]
  return text and cjson.decode(text)
end

-- The slots may be older news than the total; what they do not explain is dated last.
local function restore_tally(scope, limit, meter, old)
  local closed = remembered(tally.field(scope, limit)) or { slots = '' }
  local charges, unexplained = {}, old.used
  for i = 1, slots.count(closed) do
    local time, amount = slots.get(closed, i)
    amount = time >= (old.oldest or old.last) and math.min(amount, unexplained) or 0
    unexplained = unexplained - amount
    charges[i] = { at = time, amount = amount }
  end
  table.insert(charges, { at = old.last, amount = unexplained })
  local missing = -tally.used(scope, limit, meter)
  for _, charge in ipairs(charges) do
    missing = missing + (charge.at > now - tally.span(limit) and charge.amount or 0)
  end
  for i = #charges, 1, -1 do
    local amount = math.min(missing, charges[i].amount)
    if amount > 0 then
      meters.charge(scope, limit, amount, { at = charges[i].at, unpaced = true })
      missing = missing - amount
    end
  end
end

local function restore_scope(scope, old)
  for _, limit in ipairs(scope.limits) do
    local was = old.meters and old.meters[limit.id]
    local meter = was and meters.of(scope, limit)
    if was and limit.kind == 'burst' then
      pace.set(meter, math.min(pace.level(meter, limit.rate, limit.amount), pace.level(was, limit.rate, limit.amount)))
    elseif was and limit.kind == 'calendar' then
      meter.used = math.max(meter.used, was.from == meter.from and was.used or 0)
    elseif was and was.last then
      restore_tally(scope, limit, meter, was)
    end
  end
  scope.record.mirrors = scope.record.mirrors or old.mirrors
  scopes.keep(scope, old.keep)
end

local function restore_pause(field, old)
  local pause = state.get(field)
  if pauses.closed(old) and (not pause or (old.ends > pause.ends and (pause.lifted or 0) < old.since)) then
    state.save(field, old, old.keep)
  end
end

local head = redis.call('HMGET', STATE, 'born', 'epoch', 'restored')
if not head[1] then
  return 0
end
local epoch = tonumber(head[2])
local pauses_lost = redis.call('HEXISTS', PAUSES, 'born') == 0
-- Whoever restored before may have missed a reset or a resume.
local overruled = call.epoch > epoch and head[3]
if pauses_lost or overruled then
  redis.call('HSET', STATE, 'born', call.restamp, 'stamp', call.restamp)
  redis.call('HSET', PAUSES, 'born', call.restamp)
end
if call.epoch < epoch then
  return 0
elseif overruled then
  clear()
end
redis.call('HSET', STATE, 'epoch', call.epoch)
local opened = redis.call('HGET', STATE, 'tab.opened')
if opened then
  tab.close(opened)
end

for _, plan in ipairs(call.plans) do
  for _, scope in ipairs((scopes.of(plan))) do
    local old = remembered('scope:' .. scope.name)
    if old then
      restore_scope(scope, old)
    end
  end
end
for field in pairs(call.records or {}) do
  if state.key(field) == PAUSES then
    restore_pause(field, remembered(field))
  end
end
if pauses_lost or (call.lost and not head[3]) then
  redis.call('HSET', STATE, 'restored', now)
  local hold = { kind = 'restore', reason = 'the store lost this budget', by = call.by, strikes = 0 }
  pauses.begin(hold, SETTLING)
  local pause = state.get('pause:')
  if not pause or not pauses.closed(pause) then
    state.save('pause:', hold, hold.ends + 10000)
  end
  changed()
end
scopes.save()
state.commit()
return 1

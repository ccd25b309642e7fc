--- include state
--- include slots

-- The rolling count of one limit: what was spent in the last period, in about a
-- hundred slots. The meter has the total and the open slot; closed slots are a
-- record of their own, which is read only when one closes or expires. A slot is
-- dated by its last charge, and outlives the period a little, for network jitter.
local tally = {}

function tally.span(limit)
  local period = limit.period
  return period + math.ceil(math.min(5000, math.max(period / 100, math.min(40, period / 25))))
end

-- The last millisecond of a time's slot.
function tally.slot_end(limit, at)
  local width = math.ceil(limit.period / 100)
  return at - at % width + width - 1
end

function tally.same_slot(limit, a, b)
  return tally.slot_end(limit, a) == tally.slot_end(limit, b)
end

function tally.field(scope, limit)
  return 'slots:' .. scope.name .. '\n' .. limit.id
end

function tally.closed(scope, limit)
  local field = tally.field(scope, limit)
  return state.save(field, state.get(field) or { slots = '' }, now + tally.span(limit))
end

function tally.used(scope, limit, meter)
  if not meter.last then
    return 0
  end
  local horizon = now - tally.span(limit)
  if meter.oldest and meter.oldest <= horizon then
    local closed, expired = tally.closed(scope, limit), 0
    meter.oldest = nil
    while not meter.oldest and expired < slots.count(closed) do
      local time, amount = slots.get(closed, expired + 1)
      if time > horizon then
        meter.oldest = time
      else
        meter.used = meter.used - amount
        expired = expired + 1
      end
    end
    slots.splice(closed, 0, expired)
  end
  if not meter.oldest then
    meter.open = meter.last > horizon and meter.open or 0
    meter.used = meter.open
  end
  return meter.used
end

-- How long until at most room is used.
function tally.wait(scope, limit, meter, room)
  local excess = tally.used(scope, limit, meter) - room
  if excess <= 0 then
    return 0
  end
  local closed = tally.closed(scope, limit)
  for i = 1, slots.count(closed) do
    local time, amount = slots.get(closed, i)
    excess = excess - amount
    if excess <= 0 then
      return time + tally.span(limit) - now
    end
  end
  return meter.last + tally.span(limit) - now
end

-- Adds to the closed slot of a time. A negative amount takes back no more than
-- the slot holds. Returns the change.
function tally.adjust(scope, limit, meter, amount, at)
  local closed = tally.closed(scope, limit)
  local i = slots.count(closed)
  while i > 0 do
    local time, held = slots.get(closed, i)
    if tally.same_slot(limit, time, at) then
      slots.splice(closed, i - 1, 1, math.max(time, at), math.max(0, held + amount))
      return math.max(amount, -held)
    elseif time < at then
      break
    end
    i = i - 1
  end
  if amount <= 0 then
    return 0
  end
  slots.splice(closed, i, 0, at, amount)
  meter.oldest = math.min(meter.oldest or at, at)
  return amount
end

function tally.add(scope, limit, meter, amount, at)
  meter.used = tally.used(scope, limit, meter) + amount
  if meter.last and tally.same_slot(limit, meter.last, at) then
    meter.open = meter.open + amount
    meter.last = math.max(meter.last, at)
  elseif meter.last and at < meter.last then
    tally.adjust(scope, limit, meter, amount, at)
  else
    if meter.last and meter.open > 0 then
      tally.adjust(scope, limit, meter, meter.open, meter.last)
    end
    meter.open = amount
    meter.last = at
  end
end

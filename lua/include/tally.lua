--- include state

-- The rolling count of one limit: what was spent in the last period, in about a
-- hundred slots. The meter has the total and the open slot; closed slots are a
-- record of their own, which is read only when one closes or expires. A slot is
-- dated by its last charge, and outlives the period a little, for network jitter.
local tally = {}

function tally.span(limit)
  local period = limit.period
  return period + math.ceil(math.min(5000, math.max(period / 100, math.min(40, period / 25))))
end

local function same_slot(limit, a, b)
  local width = math.ceil(limit.period / 100)
  return math.floor(a / width) == math.floor(b / width)
end

function tally.field(scope, limit)
  return 'slots:' .. scope.name .. '\n' .. limit.id
end

-- Returns the closed slots, oldest first, as { time, amount } pairs to change in place.
function tally.closed(scope, limit)
  local field = tally.field(scope, limit)
  return state.save(field, state.get(field) or { slots = {} }, now + tally.span(limit)).slots
end

function tally.used(scope, limit, meter)
  if meter.last then
    local horizon = now - tally.span(limit)
    if meter.oldest and meter.oldest <= horizon then
      local slots = tally.closed(scope, limit)
      while slots[1] and slots[1][1] <= horizon do
        meter.used = meter.used - table.remove(slots, 1)[2]
      end
      meter.oldest = slots[1] and slots[1][1]
    end
    if not meter.oldest then
      meter.open = meter.last > horizon and meter.open or 0
      meter.used = meter.open
    end
  end
  return meter.used or 0
end

-- How long until at most room is used.
function tally.wait(scope, limit, meter, room)
  local excess = tally.used(scope, limit, meter) - room
  if excess <= 0 then
    return 0
  end
  for _, slot in ipairs(tally.closed(scope, limit)) do
    excess = excess - slot[2]
    if excess <= 0 then
      return slot[1] + tally.span(limit) - now
    end
  end
  return meter.last + tally.span(limit) - now
end

local function close(scope, limit, meter, at, amount)
  local slots = tally.closed(scope, limit)
  local i = #slots
  while i > 0 and slots[i][1] > at and not same_slot(limit, slots[i][1], at) do
    i = i - 1
  end
  if i > 0 and same_slot(limit, slots[i][1], at) then
    slots[i] = { math.max(slots[i][1], at), slots[i][2] + amount }
  else
    table.insert(slots, i + 1, { at, amount })
  end
  meter.oldest = slots[1][1]
end

function tally.add(scope, limit, meter, amount, at)
  meter.used = tally.used(scope, limit, meter) + amount
  if meter.last and same_slot(limit, meter.last, at) then
    meter.open = meter.open + amount
    meter.last = math.max(meter.last, at)
  elseif meter.last and at < meter.last then
    close(scope, limit, meter, at, amount)
  else
    if meter.last and meter.open > 0 then
      close(scope, limit, meter, meter.last, meter.open)
    end
    meter.open = amount
    meter.last = at
  end
end

-- Gives back to the slot that was charged, if it still counts. Returns how much.
function tally.refund(scope, limit, meter, amount, at)
  if tally.used(scope, limit, meter) == 0 then
    return 0
  end
  local back = 0
  if same_slot(limit, meter.last, at) then
    back = math.min(amount, meter.open)
    meter.open = meter.open - back
  else
    for _, slot in ipairs(tally.closed(scope, limit)) do
      if same_slot(limit, slot[1], at) then
        back = math.min(amount, slot[2])
        slot[2] = slot[2] - back
        break
      end
    end
  end
  meter.used = meter.used - back
  return back
end

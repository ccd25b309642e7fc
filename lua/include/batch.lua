--- include limits
--- include ramp
--- include tab

-- Granting many calls in one step, and setting room aside for more.

-- Returns what the scopes can take at once, or nothing if anybody is in line.
local function rooms_of(list, reserve)
  local rooms = {}
  for _, scope in ipairs(list) do
    if scope.record.line then
      return
    end
    limits.narrow(rooms, scope, reserve)
  end
  return rooms
end

local function fits(batch, rooms)
  for unit, room in pairs(rooms or NONE) do
    if (unit == '#' and batch.calls or batch.cost[unit] or 0) > room then
      return false
    end
  end
  return rooms
end

local TAB_LIFE = 50

-- Rooms are by unit. The tab ends with the shortest slot, so that all of it belongs in one.
local function write_tab(id, plan, units, rooms)
  local to = math.min(now + TAB_LIFE, (plan.to or now + TAB_LIFE + 1) - 1)
  for _, scope in ipairs(plan.scopes) do
    for _, limit in ipairs(scope.limits or {}) do
      to = math.min(to, tally.slot_end(limit, now))
    end
  end
  local fields, opened = { 'tab', id, 'tab.from', now, 'tab.to', to }, {}
  for i, unit in ipairs(units) do
    opened[i] = { unit = unit, room = math.floor(rooms[unit]) }
    table.insert(fields, 'tab.' .. i)
    table.insert(fields, opened[i].room)
  end
  redis.call('HSET', STATE, 'tab.opened', cjson.encode({ scopes = plan.scopes, units = opened }), unpack(fields))
end

-- Opens a tab if nothing but configured limits apply, and they have room for
-- more such calls. No instance remembers what is on a tab, so it is at most a
-- hundredth of any count.
local function open_tab(ask)
  local plan = call.plans[ask.plan]
  local list = scopes.of(plan)
  local refusal, after = read_pauses(plan)
  local rooms = not refusal and not (after and (after.recent or after.report)) and rooms_of(list, ask.reserve)
  for _, scope in ipairs(list) do
    if not rooms or scope.record.mirrors or scope.record.guess then
      return
    end
    for _, limit in ipairs(scope.limits) do
      rooms[limit.unit] = math.min(rooms[limit.unit], limit.amount / 100)
    end
  end
  if fits(ask.batch or ask.turns[1], rooms) then
    write_tab(call.tab.id, plan, call.tab.units, rooms)
    return true
  end
end

--- include state

-- Who used the budget, and how busy it has been. For people to look at: no
-- decision depends on it.
local usage = {}

-- Adds amounts to the newest of a bounded series of { at, sums } periods.
local function add(series, width, length, amounts)
  local at = now - now % width
  while series[1] and series[1].at <= at - width * length do
    table.remove(series, 1)
  end
  if #series == 0 or series[#series].at < at then
    series[#series + 1] = { at = at, sums = {} }
  end
  local sums = series[#series].sums
  for unit, amount in pairs(amounts) do
    sums[unit] = (sums[unit] or 0) + amount
  end
end

-- Each row is { workflow, model, cost }. In a crowded budget new ones share a row.
function usage.note(rows, granted, throttled)
  local MINUTE, HOUR = 60000, 3600000
  for _, row in ipairs(rows or {}) do
    local field = 'usage:' .. row.workflow .. '\n' .. row.model
    if not state.get(field) and redis.call('HLEN', STATE) > 2000 then
      field = 'usage:(other)\n'
    end
    local record = state.save(field, state.get(field) or { minutes = {}, hours = {} }, now + 24 * HOUR)
    add(record.minutes, MINUTE, 5, row.cost)
    add(record.hours, HOUR, 24, row.cost)
  end
  if granted + throttled > 0 then
    local record = state.save('history:', state.get('history:') or { periods = {} }, now + 5 * MINUTE)
    add(record.periods, 5000, 60, { granted = granted, throttled = throttled })
  end
end

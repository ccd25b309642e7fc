-- A tally's closed slots, oldest first: a time and an amount each. They are one
-- text of fixed-width entries, so that touching one does not decode a hundred.
local slots = {}

local ENTRY, WIDTH = '%13d%17d', 30

function slots.count(record)
  return #record.slots / WIDTH
end

function slots.get(record, i)
  local at = (i - 1) * WIDTH
  return tonumber(string.sub(record.slots, at + 1, at + 13)), tonumber(string.sub(record.slots, at + 14, at + WIDTH))
end

-- Replaces n slots after the i-th with the one given, if any.
function slots.splice(record, i, n, time, amount)
  local entry = time and string.format(ENTRY, time, amount) or ''
  record.slots = string.sub(record.slots, 1, i * WIDTH) .. entry .. string.sub(record.slots, (i + n) * WIDTH + 1)
end

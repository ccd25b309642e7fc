--- include now
--- include keys

-- A budget's records: JSON fields, read at most once and written together at
-- the end, because a script that fails halfway is not undone. Each says until
-- when to keep it; the sweep removes it after that.
local state = { records = {}, texts = {}, saved = {} }

-- How long a silent holder keeps its leases.
local LEASE = 12000

-- Holders of leases are listed for the sweep apart, below zero, so that they
-- never queue behind other records.
local HOLDERS = -1e13

-- The most records that either hash takes.
local MOST_RECORDS = 50000

function state.key(field)
  return string.sub(field, 1, 6) == 'pause:' and PAUSES or STATE
end

-- Reads several fields of one key in one command.
function state.prefetch(key, fields)
  for i, text in ipairs(redis.call('HMGET', key, unpack(fields))) do
    state.texts[fields[i]] = text
  end
end

function state.get(field)
  local record = state.records[field]
  if record == nil then
    local text = state.texts[field]
    if text == nil then
      text = redis.call('HGET', state.key(field), field)
      state.texts[field] = text
    end
    record = text and cjson.decode(text) or false
    state.records[field] = record
  end
  return record or nil
end

-- Has a record written at the end, as it is by then.
function state.save(field, record, keep)
  record.keep = math.max(record.keep or 0, keep)
  state.records[field] = record
  state.saved[field] = true
  return record
end

function state.delete(field)
  state.records[field] = false
  state.saved[field] = true
end

-- An instance may take a lease at any time, so it is looked at once a lease.
function state.list(field, record)
  local holds = record.seq or record.held
  redis.call('ZADD', EXPIRY, holds and HOLDERS + math.min(record.keep, now + LEASE) or record.keep, field)
end

function state.has_room(field)
  return state.get(field) or redis.call('HLEN', state.key(field)) < MOST_RECORDS
end

function state.commit()
  local writes = {}
  for field in pairs(state.saved) do
    local record, key = state.records[field], state.key(field)
    local text = record and cjson.encode(record)
    if not text then
      redis.call('HDEL', key, field)
      redis.call('ZREM', EXPIRY, field)
    else
      if not state.texts[field] then
        state.list(field, record)
      end
      if key == PAUSES then
        redis.call('HSET', key, field, text)
      else
        writes[#writes + 1] = field
        writes[#writes + 1] = text
      end
    end
    state.texts[field] = text
  end
  for first = 1, #writes, 500 do
    redis.call('HSET', STATE, unpack(writes, first, math.min(first + 499, #writes)))
  end
end

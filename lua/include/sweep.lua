--- include leases

-- Takes back a holder's leases and its share of the budget.
local function reclaim(holder)
  leases.set(holder, {})
  local fleet = holder.share and state.get('fleet')
  if fleet then
    fleet.size = math.max(0, fleet.size - 1)
    fleet.share = math.max(0, fleet.share - holder.share)
    fleet.demand = math.max(0, fleet.demand - holder.demand)
    state.save('fleet', fleet, now)
  end
end

local function remove(field, holder)
  reclaim(holder)
  if holder.seq then
    redis.call('HDEL', STATE, 'spent ' .. string.match(field, ':(.*)'))
  end
  state.delete(field)
end

-- Removes a few of the records whose time is up. Keys have no TTL: the
-- volatile eviction policies would pick them, and an evicted budget looks unspent.
local function sweep()
  if redis.call('EXISTS', EXPIRY) == 0 then
    for _, key in ipairs({ STATE, PAUSES }) do
      for _, field in ipairs(redis.call('HKEYS', key)) do
        if string.find(field, ':', 1, true) then
          redis.call('ZADD', EXPIRY, now, field)
        end
      end
    end
  end
  for _, base in ipairs({ HOLDERS, 0 }) do
    for _, field in ipairs(redis.call('ZRANGEBYSCORE', EXPIRY, base, base + now, 'LIMIT', 0, 16)) do
      local record = state.get(field)
      local in_use = record and ((record.leases or 0) > 0 or scopes.opened[string.match(field, '^scope:(.*)') or false])
      if in_use then
        record.keep = math.max(record.keep, now + LEASE)
      end
      if record and record.keep <= now and record.name then
        -- A silent instance may yet resend its last call, so the answer stays for a while.
        reclaim(record)
        record = state.save(field, { seq = record.seq, answer = record.answer, absent = true }, now + 120000)
      end
      if record and record.keep > now then
        state.list(field, record)
      else
        remove(field, record or {})
      end
    end
  end
end

--- include line
--- include limits

-- Tells the new front of a line when to ask, and the head behind it when to
-- check that it did. The caller's own lanes are told in its answer.
local function announce(scope, answer)
  local function wake(head, wait)
    local id, lane = line.owner(head)
    if id == call.instance then
      answer.wakes = answer.wakes or {}
      table.insert(answer.wakes, { lane = tonumber(lane), wait = wait })
    else
      redis.pcall('PUBLISH', 'ratebudget:wake:' .. id, string.format('%s %d', lane, wait))
    end
  end

  local queue = scope.record.line
  local front, second = line.front(scope)
  if not front then
    scope.record.line = nil
    return
  end
  line.tidy(queue)
  if front ~= queue.front or scope.freed then
    local least = { cost = { requests = 1 }, calls = 1, reserve = 1 }
    local wait = math.min(limits.wait(scope, least), line.CHECK)
    queue.due = front == queue.front and math.min(queue.due, now + wait) or now + wait
    queue.asked = front == queue.front and queue.asked or nil
    queue.front = front
    wake(front, wait)
    if second then
      wake(second, wait + line.GRACE + 10)
    end
  end
end

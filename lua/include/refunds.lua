--- include meters

-- What a limit takes back when a call cost less than its estimate.
-- It goes to the slot that was charged, or nowhere once that has gone.
local function refund_slot(scope, limit, meter, amount, at)
  if tally.used(scope, limit, meter) == 0 then
    return 0
  end
  local back
  if tally.same_slot(limit, meter.last, at) then
    back = math.min(amount, meter.open)
    meter.open = meter.open - back
  else
    back = -tally.adjust(scope, limit, meter, -amount, at)
  end
  meter.used = meter.used - back
  return back
end

local function refund_meter(scope, limit, amount, at)
  local kind = limit.kind
  if kind == 'concurrent' then
    return
  end
  local meter = meters.of(scope, limit)
  if kind == 'calendar' then
    meter.used = math.max(0, meter.used - (at >= meter.from and amount or 0))
  elseif kind == 'burst' then
    -- A bucket that has been nearly full since would have spilled what refilled.
    local spilled = (meter.high or 0) > at and limit.rate * (now - at) or 0
    pace.set(meter, math.min(limit.amount, pace.level(meter, limit.rate, limit.amount) + math.max(0, amount - spilled)))
  else
    local back = refund_slot(scope, limit, meter, amount, at)
    if kind == 'paced' and back > 0 then
      pace.refund(meter, limit.rate, back)
    end
  end
end

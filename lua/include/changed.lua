--- include keys

-- Tells every instance to look at the budget again. Only a hint, so a user who
-- may not publish loses latency and nothing else.
local function changed()
  redis.pcall('PUBLISH', 'ratebudget:changed', STATE)
end

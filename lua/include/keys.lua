-- A budget's keys: two hashes of records, and two sorted sets that index them.
local STATE, PAUSES, LINE, EXPIRY = KEYS[1], KEYS[2], KEYS[3], KEYS[4] -- luacheck: ignore

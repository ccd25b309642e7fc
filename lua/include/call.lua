-- What the caller sent.
local call = cjson.decode(ARGV[1])

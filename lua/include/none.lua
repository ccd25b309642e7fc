-- Stands in for a list or map that is absent: empty ones are never stored or
-- sent, because the two Lua engines encode them differently.
local NONE = {}

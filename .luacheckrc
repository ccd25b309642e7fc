-- For the scripts as Redis receives them: go run ./lua/internal/expand DIR && luacheck DIR
std = "lua51"
read_globals = { "redis", "cjson", "KEYS", "ARGV" }
-- Redis's sandbox has none of these.
not_globals = { "debug", "dofile", "io", "loadfile", "module", "os", "package", "print", "require" }
max_line_length = 140

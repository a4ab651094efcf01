-- KEYS: the watched queues. ARGV: the made-up queue, and 1 to list it or 0 to strike it off.
-- Returns whether it was listed before. The ZREM also lets the ZADD through when memory is full.
--#include "upstream/prelude.lua"
local was_listed = call('ZREM', KEYS[1], ARGV[1])
if ARGV[2] == '1' then call('ZADD', KEYS[1], 0, ARGV[1]) end
return was_listed

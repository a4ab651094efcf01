-- While a slot moves, a key and its stamp may be on different nodes, so each is asked for apart.
-- With the stamps hash in KEYS and a key in ARGV, returns the LCN or 0.
-- With a key in KEYS, returns whether it exists.
--#include "upstream/prelude.lua"
--#include "stamp/format.lua"
if ARGV[1] then return read_stamp(KEYS[1], ARGV[1]) or 0 end
return call('EXISTS', KEYS[1])

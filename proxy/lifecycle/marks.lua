-- Reads where a database stands; see struct marks. KEYS: the stamps and the queues, or nothing in a Cluster.
--#include "upstream/prelude.lua"
--#include "lifecycle/common.lua"
local stamps, key_count = KEYS[1], call('DBSIZE')
if not stamps then return {now_ms, now_us, 0, key_count, key_count, 1} end
local counter = read_counter(stamps)
return {now_ms, counter, counter, key_count, call('HLEN', stamps), call('EXISTS', KEYS[2])}

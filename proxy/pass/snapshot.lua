-- Returns the fields of struct snapshot. KEYS: the stamps, or nothing in a Cluster.
--#include "upstream/prelude.lua"
--#include "pass/common.lua"
local stamps, key_count = KEYS[1], call('DBSIZE')
if not stamps then return {now_ms, now_us, 0, key_count} end
local counter = read_counter(stamps)
return {now_ms, counter, counter, key_count}

-- Reads one key's stamp. KEYS: the stamps. ARGV: the key, which in a Cluster is known to exist.
-- Returns 1, the LCN and the time; or nothing.
--#include "upstream/prelude.lua"
--#include "pass/common.lua"
local stamps, key = KEYS[1], ARGV[1]
local lcn, written_ms = read_stamp(stamps, key)
if lcn and (in_cluster(stamps) or call('EXISTS', key) == 1) then return {1, lcn, written_ms} end
return {}

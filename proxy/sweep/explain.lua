-- Gives the verdict on one key, and the facts behind it, or nothing if the key does not exist; see explain.h.
-- KEYS: the key. ARGV: the largest key that can be archived or -1, then a group that holds the key.
--#include "upstream/prelude.lua"
--#include "sweep/verdict.lua"
local key, max_size = KEYS[1], tonumber(ARGV[1])
if call('EXISTS', key) == 0 then return {} end

local verdict, lcn, written_ms = 'moving', nil, nil
each_group(2, function(group)
    local verdicts, stamps = verdicts_of(group)
    verdict, lcn, written_ms = verdicts[1], unpack_stamp(stamps[1])
    -- A queue stays however old it gets, which says more than that it is still young.
    if call('HGET', group.queues, key) then verdict = 'queue' end
end)
if verdict == 'stale' and max_size >= 0 and call('MEMORY', 'USAGE', key) > max_size then
    verdict = 'too_large'
end

local has_idle_time, idle = pcall(idle_seconds, key)
idle = has_idle_time and idle
return {verdict, now_ms, lcn or -1, written_ms or -1, idle or -1, idle and shares_clock(key) and 1 or 0}

-- Gives the verdict on one key, and the facts behind it, or nothing if the key does not exist.
-- KEYS: the key. ARGV: the largest key that can be archived or -1, then a group that holds the key.
-- Returns the fields of enum explain_field in explain.c.
--#include "upstream/prelude.lua"
--#include "sweep/verdict.lua"
--#include "sweep/key_type.lua"
--#include "sweep/reasons.lua"
--#include "sweep/size.lua"
local key, max_size = KEYS[1], tonumber(ARGV[1])
local key_type = type_of(key)
if key_type == TYPE_NONE then return {} end

local kept, used_ms, lcn, written_ms = KEPT_MOVING, 0, nil, nil
each_group(2, function(group)
    local verdicts, stamps = verdicts_of(group)
    kept, lcn, written_ms = reasons[verdicts[1]] or KEPT_DOUBTED, unpack_stamp(stamps[1])
    local recorded_ms = select(2, read_stamps(group.stamps, {key}, true))[1]
    used_ms = select(2, pcall(last_use_ms, key, group.limits, written_ms, recorded_ms))
    -- A queue stays however old it gets, which says more than that it is still young.
    if call('HGET', group.queues, key) then kept = KEPT_TASK_QUEUE end
end)
if kept == KEPT_NOT and max_size >= 0 and not measure(key, max_size) then kept = KEPT_TOO_LARGE end

local has_idle_time, idle = pcall(idle_seconds, key)
idle = has_idle_time and idle
return {kept, key_type, now_ms, lcn or -1, written_ms or -1, idle or -1, idle and shares_clock(key) and
    1 or 0,
    type(used_ms) == 'number' and used_ms > 0 and used_ms or -1}

-- Measures the keys that are within the limits or have no stamp, without touching them.
-- ARGV: the limits, the server for idle_clock, then groups of keys.
-- Returns the fields of enum measure_field for each such key, and how many keys it left alone.
--#include "upstream/prelude.lua"
--#include "lifecycle/inspect/batch.lua"
--#include "lifecycle/inspect/limits.lua"
local is_within = judge_by(ARGV[1], idle_clock(ARGV[2]))
local fields, size = {}, 0

local left_alone = each_group(3, function(group)
    local stamps = call('HMGET', group.stamps, unpack(group.keys))
    for i, key in ipairs(group.keys) do
        local lcn, written_ms = unpack_stamp(stamps[i])
        local bytes = (not lcn or is_within(key, lcn, written_ms)) and call('MEMORY', 'USAGE', key)
        if bytes then
            fields[size + 1] = group.offset + i - 1
            fields[size + 2] = bytes
            fields[size + 3] = written_ms or -1
            size = size + 3
        end
    end
end)
return {fields, left_alone}

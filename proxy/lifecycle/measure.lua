-- Measures keys without touching them. ARGV: 1 if idle times are wanted, then groups of keys.
-- Returns the fields of enum measure_field for each key that exists, and how many keys it left alone.
--#include "upstream/prelude.lua"
--#include "lifecycle/idle_clock.lua"
local wants_idle, rows, n = ARGV[1] == '1', {}, 0
local left_alone = each_group(2, function(group)
    local stamps = call('HMGET', group.stamps, unpack(group.keys))
    for i, key in ipairs(group.keys) do
        local bytes = call('MEMORY', 'USAGE', key)
        if bytes then
            local lcn, written_ms = unpack_stamp(stamps[i])
            rows[n + 1], rows[n + 2] = group.offset + i - 1, bytes
            rows[n + 3], rows[n + 4] = lcn or -1, written_ms or 0
            rows[n + 5] = wants_idle and idle_ms(key) or 0
            n = n + 5
        end
    end
end)
return {rows, left_alone}

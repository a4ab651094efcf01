-- Measures keys without touching them.
-- ARGV: the idle time that counts or 0, the server for idle_clock, then groups of keys.
-- Returns the fields of enum measure_field for each key that exists, and how many keys it left alone.
--#include "upstream/prelude.lua"
--#include "lifecycle/inspect/batch.lua"
--#include "lifecycle/inspect/idle_clock.lua"
local unused_ms, idle_ms = tonumber(ARGV[1]), idle_clock(ARGV[2])
local fields, size = {}, 0

local left_alone = each_group(3, function(group)
    local stamps = call('HMGET', group.stamps, unpack(group.keys))
    for i, key in ipairs(group.keys) do
        local bytes = call('MEMORY', 'USAGE', key)
        if bytes then
            fields[size + 1] = group.offset + i - 1
            fields[size + 2] = bytes
            fields[size + 3] = stamps[i] or ''
            fields[size + 4] = unused_ms > 0 and idle_ms(key, unused_ms) or 0
            size = size + 4
        end
    end
end)
return {fields, left_alone}

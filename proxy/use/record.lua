-- Stores the last uses of those keys that exist; see last_use.h.
-- ARGV: the stamps' memory term, then groups of keys. A key's detail is its time, which only raises the
-- stored one unless it starts with '='. Returns how many keys found no room, and how many it left in moving
-- slots.
--#include "upstream/prelude.lua"
--#include "pass/batch.lua"
local memory, without_room = ARGV[1], 0

local function store(stamps, change, exactly)
    if #change.keys == 0 then return end
    for _ in pairs(write_uses(stamps, change.keys, change.times, memory, exactly)) do
        without_room = without_room + 1
    end
end

local left_alone = each_group(2, function(group)
    local missing, raising, setting =
        missing_among(group.keys), {keys = {}, times = {}}, {keys = {}, times = {}}
    for i, key in ipairs(group.keys) do
        local sign, time_ms = string.match(group.details[i], '^(=?)(%d+)$')
        local change = sign == '=' and setting or raising
        if not missing[key] then
            change.keys[#change.keys + 1] = key
            change.times[#change.keys] = tonumber(time_ms)
        end
    end
    store(group.stamps, raising, false)
    store(group.stamps, setting, true)
end)
return {without_room, left_alone}

-- Gives keys the numbers that an application kept for them. ARGV: the room, then groups of keys, with numbers
-- as text. The key named "counter" stands for the application's counter.
-- Returns how many it took, how many it skipped, and the report on room.
--#include "upstream/prelude.lua"
--#include "pass/batch.lua"
--#include "pass/room.lua"
local imported, skipped = 0, 0

-- A Cluster's numbers must stay behind its clocks; others need room to grow and stay exact in Lua.
local function read_number(text, stamps)
    local number = #text <= 16 and tonumber(string.match(text, '^%d+$'))
    return number and number <= (in_cluster(stamps) and now_us or 2 ^ 52) and number
end

-- Returns the changes to make, and the application's counter.
local function plan(group)
    local stamps, missing = read_stamps(group.stamps, group.keys), missing_among(group.keys)
    local changes, counter = {}, 0
    for i, key in ipairs(group.keys) do
        local number = read_number(group.details[i], group.stamps)
        local lcn, written_ms = unpack_stamp(stamps[i])
        if key == 'counter' then
            counter = number or counter
        elseif not number or missing[key] then
            skipped = skipped + 1
        elseif not lcn or lcn < number then
            local time_ms = written_ms or now_ms
            changes[#changes + 1] = {key = key, lcn = number, time_ms = time_ms, is_new = not stamps[i]}
        end
    end
    return changes, counter
end

local left_alone = each_group(2, function(group)
    local changes, highest = plan(group)
    if #changes == 0 and highest == 0 then return end
    local keys, values = {}, {}
    for i, change in ipairs(those_that_fit(group.stamps, changes)) do
        highest = math.max(highest, change.lcn)
        keys[i], values[i] = change.key, pack_stamp(change.lcn, change.time_ms)
    end
    raise_counter(group.stamps, highest)
    write_stamps(group.stamps, keys, values)
    imported = imported + #keys
end)
return {imported, skipped + left_alone, room_report()}

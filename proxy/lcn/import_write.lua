-- Gives keys the numbers that an application kept for them. ARGV: store.lua's, then groups of keys, with
-- numbers as text. The key named "counter" stands for the application's counter.
-- Returns how many it took, how many it skipped, how many were in a moving slot, and the report on room.
--#include "upstream/prelude.lua"
--#include "lcn/store.lua"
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
            changes[#changes + 1] = {key = key, lcn = number, time_ms = time_ms, has_stamp = stamps[i]}
        end
    end
    return changes, counter
end

local moving = each_group(5, function(group)
    local changes, highest = plan(group)
    for _, change in ipairs(changes) do highest = math.max(highest, change.lcn) end
    if highest > 0 and not in_cluster(group.stamps) then
        lift_memory_check(group.stamps)
        raise_counter(group.stamps, highest)
    end
    imported = imported + store_stamps(group.stamps, changes)
end)
return {imported, skipped, moving, room_report()}

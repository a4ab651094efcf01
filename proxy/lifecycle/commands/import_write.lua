-- Gives keys the numbers that an application kept for them. ARGV: groups of keys, with numbers as text.
-- The key named "counter" stands for the application's counter. Returns how many it took, and how many not.
--#include "upstream/prelude.lua"
--#include "lifecycle/inspect/batch.lua"
local imported, skipped = 0, 0

-- A Cluster's numbers must stay behind its clocks; others need room to grow and stay exact in Lua.
local function read_number(text, stamps)
    local number = #text <= 16 and tonumber(string.match(text, '^%d+$'))
    return number and number <= (in_cluster(stamps) and now_us or 2 ^ 52) and number
end

local function import(stamps, key, number)
    local lcn, written_ms = unpack_stamp(call('HGET', stamps, key))
    if lcn and lcn >= number then return end
    call('HSET', stamps, key, pack_stamp(number, written_ms or now_ms))
    imported = imported + 1
end

local left_alone = each_group(1, function(group)
    local highest = 0
    for i, key in ipairs(group.keys) do
        local number = read_number(group.details[i], group.stamps)
        if key == 'counter' then
            highest = math.max(highest, number or 0)
        elseif number and call('EXISTS', key) == 1 then
            highest = math.max(highest, number)
            import(group.stamps, key, number)
        else
            skipped = skipped + 1
        end
    end
    if highest > read_counter(group.stamps) then
        call('HSET', group.stamps, COUNTER, string.format('%.0f', highest))
    end
end)
return {imported, skipped + left_alone}

-- Stamps keys that exist; see adopt.c. No stamp ever gets a lower number or an earlier time.
-- ARGV: store.lua's, the adoption's number or 0, how far back the idle clock may date a stamp, 1 to renew
-- existing stamps too, 1 for a dry run, then groups of keys. A key's detail, if it has one, is its time.
-- Returns how many it stamped, how many it left alone, the number, and the report on room.
--#include "upstream/prelude.lua"
--#include "lcn/store.lua"
--#include "use/idle_clock.lua"
local number, horizon_ms = tonumber(ARGV[5]), tonumber(ARGV[6])
local renews, is_dry_run = ARGV[7] == '1', ARGV[8] == '1'
local adopted = 0

-- In a Cluster numbers follow the clock, and a flush takes back those given out.
local function number_for(stamps)
    if number == 0 or in_cluster(stamps) or read_counter(stamps) < number then
        lift_memory_check(stamps)
        number = take_number(stamps, now_us)
    end
    return number
end

local function time_for(key, given_ms)
    if given_ms then return math.min(given_ms, now_ms) end
    return now_ms - (horizon_ms > 0 and math.min(unused_ms_of(key, 1), horizon_ms) or 0)
end

local function changes_for(group)
    local stamps, missing, changes = read_stamps(group.stamps, group.keys), missing_among(group.keys), {}
    for i, key in ipairs(group.keys) do
        local lcn, written_ms = unpack_stamp(stamps[i])
        local given_ms = tonumber(group.details[i])
        if not missing[key] and (renews or not lcn) then
            local time_ms = math.max(time_for(key, given_ms), written_ms or 0)
            if not given_ms or time_ms ~= written_ms then
                changes[#changes + 1] = {key = key, lcn = lcn or 0, time_ms = time_ms, has_stamp = stamps[i]}
            end
        end
    end
    return changes
end

local function adopt(group, changes)
    if is_dry_run or #changes == 0 then return #changes end
    local lcn = number_for(group.stamps)
    for _, change in ipairs(changes) do change.lcn = math.max(change.lcn, lcn) end
    return store_stamps(group.stamps, changes, horizon_ms > 0 or group.details[1])
end

local left_alone = each_group(9, function(group) adopted = adopted + adopt(group, changes_for(group)) end)
return {adopted, left_alone, number, room_report()}

-- Stamps keys that exist; see adopt.c. No stamp ever gets a lower number or an earlier time.
-- ARGV: the room, the adoption's number or 0, how far back the idle clock may date a stamp, 1 to renew
-- existing stamps too, 1 for a dry run, then groups of keys. A key's detail, if it has one, is its time.
-- Returns how many it stamped, how many it left alone, the number, and the report on room.
--#include "upstream/prelude.lua"
--#include "pass/batch.lua"
--#include "use/idle_clock.lua"
--#include "pass/room.lua"
local number, horizon_ms = tonumber(ARGV[2]), tonumber(ARGV[3])
local renews, is_dry_run = ARGV[4] == '1', ARGV[5] == '1'
local adopted = 0

-- Each slot of a Cluster has numbers of its own, and a flush takes back those given out.
local function number_for(stamps)
    if number == 0 or in_cluster(stamps) or read_counter(stamps) < number then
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
                changes[#changes + 1] = {key = key, lcn = lcn or 0, time_ms = time_ms, is_new = not stamps[i]}
            end
        end
    end
    return changes
end

local function apply(stamps, changes)
    local keys, values, lcn = {}, {}, #changes > 0 and number_for(stamps)
    for i, change in ipairs(changes) do
        keys[i], values[i] = change.key, pack_stamp(math.max(lcn, change.lcn), change.time_ms)
    end
    write_stamps(stamps, keys, values)
end

local left_alone = each_group(6, function(group)
    local changes = changes_for(group)
    if #changes > 0 and not is_dry_run then
        changes = those_that_fit(group.stamps, changes)
        apply(group.stamps, changes)
    end
    adopted = adopted + #changes
end)
return {adopted, left_alone, number, room_report()}

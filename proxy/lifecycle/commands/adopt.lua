-- Stamps the keys that exist and have no stamp, or a damaged one.
-- ARGV: the adoption's number or 0, how far back a stamp may be dated, the server for idle_clock, then
-- groups of keys.
-- Returns how many it stamped, how many it left alone, and the number.
--#include "upstream/prelude.lua"
--#include "lifecycle/inspect/batch.lua"
--#include "lifecycle/inspect/idle_clock.lua"
local number, horizon_ms, idle_ms = tonumber(ARGV[1]), tonumber(ARGV[2]), idle_clock(ARGV[3])
local adopted = 0

-- Each slot of a Cluster has numbers of its own, and a flush takes back those given out.
local function number_for(stamps)
    if number == 0 or in_cluster(stamps) or read_counter(stamps) < number then
        number = take_number(stamps)
    end
    return number
end

local left_alone = each_group(4, function(group)
    local stamps, fields = call('HMGET', group.stamps, unpack(group.keys)), {}
    local lcn
    for i, key in ipairs(group.keys) do
        if not unpack_stamp(stamps[i]) and call('EXISTS', key) == 1 then
            lcn = lcn or number_for(group.stamps)
            local age_ms = horizon_ms > 0 and math.min(idle_ms(key, 1), horizon_ms) or 0
            fields[#fields + 1] = key
            fields[#fields + 1] = pack_stamp(lcn, now_ms - age_ms)
        end
    end
    if lcn then call('HSET', group.stamps, unpack(fields)) end
    adopted = adopted + #fields / 2
end)
return {adopted, left_alone, number}

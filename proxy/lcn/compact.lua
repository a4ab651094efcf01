-- Redis gives back the table of a hash that has shrunk only bit by bit, as the hash is used.
--#include "pass/common.lua"

-- Writes a hash that has no loose stamps anew, if it is small. `removed` is how many fields it has just lost.
local function compact(stamps, removed)
    local _, loose, layout = count_stamps(stamps)
    local names, fields = {unpack(NAMED_FIELDS)}, {}
    if loose > 0 or (layout and layout.buckets > 32) then
        -- Each lookup moves the shrinking on by a step.
        for i = 1, math.min(2 * removed, MOST_KEYS) do names[i] = '' end
        call('HMGET', stamps, unpack(names))
        return
    end
    for index = 0, layout and layout.buckets - 1 or -1 do names[#names + 1] = bucket_field(index) end
    local values, count = call('HMGET', stamps, unpack(names)), 0
    for i = 1, #names do
        count = count + (values[i] and 1 or 0)
        -- In a Cluster a counter matters only while it is near the clock, or ahead of it.
        local is_spent =
            names[i] == COUNTER and in_cluster(stamps) and (tonumber(values[i]) or 0) < now_us - 6e7
        if values[i] and not is_spent then fields[#fields + 1], fields[#fields + 2] = names[i], values[i] end
    end
    if count ~= call('HLEN', stamps) then return end
    call('UNLINK', stamps)
    if #fields > 0 then call('HSET', stamps, unpack(fields)) end
end

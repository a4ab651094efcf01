-- Says of each key how late it may have been used on this server, a master or a replica, and changes no
-- clock.
-- ARGV: groups of keys. A key whose detail is '0' is asked about only if it has a stored last use.
-- Returns two times for each key: that one, or -1 if it is gone or was not asked about, and its stored last
-- use or 0. A key in a moving slot counts as used just now.
--#include "upstream/prelude.lua"
--#include "pass/batch.lua"
--#include "use/limits.lua"
local times, count = {}, 0

local function count_as_used(up_to)
    for i = count + 1, up_to do times[2 * i - 1], times[2 * i] = now_ms, 0 end
    count = up_to
end

local surveyed = 0
local left_alone = each_group(1, function(group)
    count_as_used(group.offset)
    local terms, stamps, uses = terms_of(group.limits), read_stamps(group.stamps, group.keys, true)
    for i, key in ipairs(group.keys) do
        local shown_ms, blind_ms
        if uses[i] or group.details[i] ~= '0' then
            shown_ms, blind_ms = read_use(terms, key, select(2, unpack_stamp(stamps[i])) or false, uses[i])
        end
        count = count + 1
        times[2 * count - 1], times[2 * count] = shown_ms and math.max(shown_ms, blind_ms) or -1, uses[i] or 0
    end
    surveyed = surveyed + #group.keys
end)
if not keeps_idle_times then
    return redis.error_reply('ERR it keeps no idle times under its LFU maxmemory-policy')
end
count_as_used(surveyed + left_alone)
return times

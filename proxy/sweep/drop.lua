-- Drops the stamps of keys that are still gone, and returns how many. ARGV: the change feed, groups of keys.
--#include "upstream/prelude.lua"
--#include "feed/append.lua"
--#include "pass/batch.lua"
local feed, dropped = feed_open(ARGV[1]), {}
if not feed then return 0 end

each_group(2, function(group)
    local stamps, missing, droppable = read_stamps(group.stamps, group.keys), missing_among(group.keys), {}
    for i, key in ipairs(group.keys) do
        local _, written_ms = unpack_stamp(stamps[i])
        if stamps[i] and missing[key] and may_drop_stamp(written_ms, now_ms) then
            droppable[#droppable + 1], dropped[#dropped + 1] = key, key
        end
    end
    drop_stamps(group.stamps, droppable)
end)
feed_append(feed, dropped)
return #dropped

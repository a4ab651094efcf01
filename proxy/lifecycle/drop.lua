-- Drops stamps that are unchanged and whose keys are still gone, and returns how many. ARGV: groups of keys.
--#include "upstream/prelude.lua"
--#include "lifecycle/common.lua"
local dropped = 0
each_group(1, function(group)
    local keys, droppable = group.keys, {}
    local stamps = call('HMGET', group.stamps, unpack(keys))
    local all_gone = call('EXISTS', unpack(keys)) == 0
    for i, key in ipairs(keys) do
        if stamps[i] == group.details[i] and (all_gone or call('EXISTS', key) == 0) then
            droppable[#droppable + 1] = key
        end
    end
    if #droppable > 0 then dropped = dropped + call('HDEL', group.stamps, unpack(droppable)) end
end)
return dropped

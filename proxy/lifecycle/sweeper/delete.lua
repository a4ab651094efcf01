-- Deletes stale keys and returns how many. With an archive, each must also be just as it was dumped.
--#include "lifecycle/sweeper/stale.lua"
local deleted = 0
each_stale_group(function(group, places, stamps)
    local doomed, droppable = {}, {}
    for _, i in ipairs(places) do
        local key = group.keys[i]
        if not archiving or dump(key, stamps[i]) == group.details[i] then
            doomed[#doomed + 1] = key
            if may_drop(stamps[i]) then droppable[#droppable + 1] = key end
        end
    end
    if #doomed > 0 then deleted = deleted + call('UNLINK', unpack(doomed)) end
    if #droppable > 0 then call('HDEL', group.stamps, unpack(droppable)) end
end)
return deleted

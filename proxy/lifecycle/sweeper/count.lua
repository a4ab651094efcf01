-- Counts the keys that a sweep would delete, and touches none.
--#include "lifecycle/sweeper/stale.lua"
local count = 0
each_stale_group(function(group, places)
    for _, i in ipairs(places) do
        if not (archiving and is_too_large(group.keys[i])) then count = count + 1 end
    end
end)
return count

-- Counts the keys that a sweep would delete, and touches none.
--#include "lifecycle/sweeper/stale.lua"
local count = 0
each_group(4, function(group)
    each_stale_key(group, function(key)
        if not (archiving and is_too_large(key)) then count = count + 1 end
    end)
end)
return count

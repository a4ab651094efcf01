-- ARGV: 1 to delete the keys or 0 to count the tasks in them, then groups of the proxy's keys.
-- Returns how many keys it deleted or tasks it counted, and how many keys it left alone.
--#include "upstream/prelude.lua"
--#include "pass/batch.lua"
local count = 0
local left_alone = each_group(2, function(group)
    for _, key in ipairs(group.keys) do
        count = count + call(ARGV[1] == '1' and 'UNLINK' or 'HLEN', key)
    end
end)
return {count, left_alone}

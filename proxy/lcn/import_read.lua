-- Reads the start of each old stamp; one that is no string reads as empty. ARGV: groups of keys.
-- Returns names and values in turn.
--#include "upstream/prelude.lua"
--#include "pass/batch.lua"
local found = {}
each_group(1, function(group)
    for _, key in ipairs(group.keys) do
        local value = redis.pcall('GETRANGE', key, 0, 31)
        if is_error(value) and not string.find(value.err, 'WRONGTYPE') then error(value) end
        found[#found + 1] = key
        found[#found + 1] = is_error(value) and '' or value
    end
end)
return found

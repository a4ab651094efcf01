-- Returns how many of the keys named in ARGV exist. They may be of any slot, and one that has moved does not.
--#include "upstream/prelude.lua"
local count = 0
for _, name in ipairs(ARGV) do
    if redis.pcall('EXISTS', name) == 1 then count = count + 1 end
end
return count

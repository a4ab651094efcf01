-- Picks stamps at random. ARGV: stamps hashes, each followed by how many to pick from it.
-- Returns how many it picked, and how many of those are dead.
--#include "upstream/prelude.lua"
--#include "lcn/dead.lua"
local picked, dead = 0, 0
for i = 1, #ARGV, 2 do
    if serves(ARGV[i]) then
        local keys, values = sample_stamps(ARGV[i], ARGV[i + 1])
        picked, dead = picked + #keys, dead + #dead_among(keys, values)
    end
end
return {picked, dead}

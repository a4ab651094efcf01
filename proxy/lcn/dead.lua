-- Tells dead stamps from live ones, for sample.lua and scrub.lua.
--#include "pass/common.lua"

-- Takes keys and their stamps. Returns the keys that are gone and whose stamps are old enough to be dropped.
local function dead_among(keys, values)
    local old, dead = {}, {}
    for i = 1, #keys do
        local _, written_ms = unpack_stamp(values[i])
        if may_drop_stamp(written_ms, now_ms) then old[#old + 1] = keys[i] end
    end
    for key in pairs(missing_among(old)) do dead[#dead + 1] = key end
    return dead
end

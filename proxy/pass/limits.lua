-- The one place where a key is compared with limits; see limits.h.
--#include "use/idle_clock.lua"
local judges = {}

local function new_judge(limits)
    local above, below, written_by_ms, unused_ms, unstamped =
        string.match(limits, '^(%S+) (%S+) (%S+) (%S+) (%S+)')
    above, below = tonumber(above), tonumber(below)
    written_by_ms, unused_ms = tonumber(written_by_ms), tonumber(unused_ms)
    return function(key, lcn, written_ms, stamp)
        if lcn then
            if lcn >= below or lcn <= above or written_ms > written_by_ms then return false, 'written' end
        elseif stamp then
            return false, 'damaged'
        elseif unstamped == '0' then
            return false, 'unstamped'
        end
        if unused_ms > 0 and unused_ms_of(key, unused_ms) == 0 then return false, 'used' end
        return true, 'stale'
    end
end

-- Takes what limits_encode wrote. Returns a function of a key, its number, its time and its packed stamp
-- (false if it has none), which says whether the key is within the limits, and then its verdict so far.
local function judge_by(limits)
    judges[limits] = judges[limits] or new_judge(limits)
    return judges[limits]
end

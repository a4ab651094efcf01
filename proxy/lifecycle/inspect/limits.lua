-- The one place where a key is compared with limits; see limits.h.
--#include "lifecycle/inspect/idle_clock.lua"

-- Takes what limits_encode wrote and an idle_clock. Returns a function that says whether a key with this
-- number and time is within the limits. A key that has no number never is.
local function judge_by(limits, idle_ms)
    local above, below, written_by_ms, unused_ms = string.match(limits, '^(%S+) (%S+) (%S+) (%S+)$')
    above, below = tonumber(above), tonumber(below)
    written_by_ms, unused_ms = tonumber(written_by_ms), tonumber(unused_ms)
    return function(key, lcn, written_ms)
        return lcn and lcn < below and lcn > above and written_ms <= written_by_ms
            and (unused_ms == 0 or idle_ms(key, unused_ms) > 0)
    end
end

-- Reading idle times, erring on the side of a key having been used.
--#include "lifecycle/inspect/common.lua"

-- Returns a function that says how long a key has surely gone unused, or 0 if that is less than `least_ms`.
-- `run_id` names the server that the proxy has been watching: one that took over a moment ago knows nothing
-- of the reads before that.
local function idle_clock(run_id)
    local is_watched
    return function(key, least_ms)
        if is_watched == nil then
            is_watched = string.find(call('INFO', 'server'), 'run_id:' .. run_id, 1, true) ~= nil
        end
        local seconds = is_watched and call('OBJECT', 'IDLETIME', key)
        if not seconds then return 0 end
        -- Redis notes only the second of the last use, so count from that second's end.
        local idle_ms = (seconds - 1) * 1000 + now_ms % 1000
        -- In Redis 7 keys that hold the same small integer share an object, whose clock writes do not reset.
        if idle_ms < least_ms or call('OBJECT', 'REFCOUNT', key) > 1 then return 0 end
        return idle_ms
    end
end

-- Reads idle times. The last of ARGV is the run_id of the server process that the proxy has been watching:
-- one that took over a moment ago knows nothing of the reads before that.
--#include "lifecycle/common.lua"
local watched_run_id = table.remove(ARGV)
local is_watched

-- How long a key has surely gone unused. Redis notes only the second of the last use, so take that second's
-- end. Redis 7 gives all keys that hold the same small integer one object, whose clock writes do not reset.
local function idle_ms(key)
    if is_watched == nil then
        is_watched = string.find(call('INFO', 'server'), 'run_id:' .. watched_run_id, 1, true) ~= nil
    end
    local seconds = is_watched and call('OBJECT', 'IDLETIME', key)
    if not seconds or seconds == 0 or call('OBJECT', 'REFCOUNT', key) > 1 then return 0 end
    return (seconds - 1) * 1000 + now_ms % 1000
end

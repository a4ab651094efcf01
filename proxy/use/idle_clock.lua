-- Reading idle times, erring on the side of a key having been used.
--#include "pass/common.lua"
-- luacheck: push ignore 211
local idle_times, keeps_idle_times = {}, true

-- Redis's idle time of a key, or false if the key is gone or the policy is LFU. Asking twice costs nothing.
local function idle_seconds(key)
    local seconds = idle_times[key]
    if seconds ~= nil or not keeps_idle_times then return seconds or false end
    seconds = redis.pcall('OBJECT', 'IDLETIME', key)
    if is_error(seconds) then
        if not string.find(seconds.err, 'LFU') then error(seconds) end
        seconds, keeps_idle_times = false, false
    end
    idle_times[key] = seconds
    return seconds
end

-- In Redis 7 keys that hold the same small integer share an object, whose clock writes do not reset.
local function shares_clock(key)
    return call('OBJECT', 'REFCOUNT', key) > 1
end

-- How long a key has surely gone unused, or 0 if that is less than `least_ms`.
local function unused_ms_of(key, least_ms)
    local seconds = idle_seconds(key)
    if not seconds then return 0 end
    -- Redis notes only the second of the last use, so count from that second's end.
    local idle_ms = (seconds - 1) * 1000 + now_ms % 1000
    if idle_ms < least_ms or shares_clock(key) then return 0 end
    return idle_ms
end
-- luacheck: pop

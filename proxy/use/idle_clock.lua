-- Reading idle times, erring on the side of a key having been used; see idle_clock.h.
--#include "pass/common.lua"
--#include "pass/limits.h"
-- luacheck: push ignore 211
local WRAP_S = 2 ^ 24 -- Redis keeps the second of a key's last use in 24 bits
local CLOCK_LAG_MS = 100 -- and takes it from a clock that it sets ten times a second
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

-- The Unix second that idle times count up to. It is often not yet the second that TIME gives.
local clock_now_s, lost_at_wrap_s
local function read_clock_now_s()
    local info, now_s = redis.pcall('INFO', 'server'), math.floor(now_ms / 1000)
    info = type(info) == 'string' and info or ''
    local major, minor = string.match(info, 'valkey_version:(%d+)%.(%d+)')
    lost_at_wrap_s = major and major * 100 + minor >= 901 and 0 or 1
    local reading = string.match(info, 'lru_clock:(%d+)')
    local lag_s = reading and (now_s - reading) % WRAP_S or 0
    clock_now_s = now_s - (lag_s < 60 and lag_s or 0)
    return clock_now_s
end

-- The Unix second in which the server last saw the key used, or false as from idle_seconds.
local assumed_seconds = {}
local function clock_second(key)
    local idle = idle_seconds(key)
    if not idle or assumed_seconds[key] then return idle and assumed_seconds[key] end
    local now_s = clock_now_s or read_clock_now_s()
    -- Servers before Valkey 9.1 lose a second of an idle time that reaches back past the moment at which
    -- their 24 bits went round.
    return now_s - (idle > now_s % WRAP_S and idle + lost_at_wrap_s or idle)
end

-- Has the key judged as if its clock still showed that second.
local function assume_clock_second(key, second)
    assumed_seconds[key] = second
end

-- How long a key has surely gone unused by its clock, or 0 if that is less than `least_ms`.
local function unused_ms_of(key, least_ms)
    local second = clock_second(key)
    local idle_ms = second and now_ms - (second + 1) * 1000 or 0
    if idle_ms < least_ms or shares_clock(key) then return 0 end
    return idle_ms
end

-- Under an LFU policy the same bits hold the minute of the last use and a counter. Read as a time they can be
-- anything, but they give themselves away if the minute is one in which the server ran and the time is not.
local function is_left_by_lfu(terms, second)
    if second >= terms.started_s - 2 then return false end
    local first_minute = math.floor(terms.started_s / 60) - 1
    return (math.floor(second % WRAP_S / 256) - first_minute) % 65536 <= now_ms / 60000 - first_minute
end

-- Whether the clock only seems to show a use, as it has gone round since one that is known.
local function has_wrapped(second, written_ms, recorded_ms)
    local after_record_s = second + 1 - recorded_ms / 1000
    if after_record_s > 0 and after_record_s % WRAP_S == 0 then return true end
    local after_write_s = written_ms and second + 1 - math.floor(written_ms / 1000) or 0
    return after_write_s >= WRAP_S and after_write_s % WRAP_S <= 2
end

-- Returns two times: the end of the last use that the key's clock shows, and the latest moment at which it
-- could have been used without that showing. Either is 0 if there is none. It returns nothing without a
-- clock.
local function read_use(terms, key, written_ms, recorded_ms)
    local second = clock_second(key)
    if not second then return end
    local blind_ms, shown_ms = recorded_ms and terms.recorded_blind_ms or terms.blind_ms, (second + 1) * 1000
    if terms.loaded_until_s > 0 and second >= terms.loaded_from_s and
        (second - terms.loaded_from_s) % WRAP_S <= terms.loaded_until_s - terms.loaded_from_s then
        local counts = terms.load_counts == LOAD_COUNTS or
            terms.load_counts == LOAD_COUNTS_UNRECORDED and not recorded_ms
        return 0, counts and math.max(blind_ms, shown_ms) or blind_ms
    end
    if is_left_by_lfu(terms, second) then return 0, math.max(blind_ms, terms.seen_ms) end
    if recorded_ms and has_wrapped(second, written_ms, recorded_ms) then return 0, blind_ms end
    return shown_ms, math.max(blind_ms, math.min(shown_ms + THINNING_SLACK_MS, terms.thinned_ms))
end

-- Whether the key may have been written after its stamp. A write moves the clock just as a read does.
local function may_be_newer_than_stamp(terms, key, written_ms)
    local second = clock_second(key)
    if not second then return not keeps_idle_times end
    return second > math.floor(written_ms / 1000) or written_ms < terms.ticking_ms or
        is_left_by_lfu(terms, second) or (written_ms < terms.integers_doubted_until_ms and shares_clock(key))
end
-- luacheck: pop

-- The one place where a key is compared with limits; see pass/limits.h.
--#include "use/idle_clock.lua"
-- luacheck: push ignore 211
local TERMS = { -- in the order of struct limits
    'above', 'below', 'written_by_ms', 'unused_ms', 'unstamped', 'doubts_stamps',
    'blind_ms', 'recorded_blind_ms', 'loaded_from_s', 'loaded_until_s', 'load_counts', 'started_s', 'seen_ms',
    'ticking_ms', 'thinned_ms', 'doubted_until_ms', 'integers_doubted_until_ms', 'streams_are_awaited',
}
local parsed, judges = {}, {}

-- Takes what limits_encode wrote, and returns the fields of struct limits and of its struct use_terms.
local function terms_of(limits)
    if parsed[limits] then return parsed[limits] end
    local terms, i = {}, 1
    for number in string.gmatch(limits, '%S+') do terms[TERMS[i]], i = tonumber(number), i + 1 end
    parsed[limits] = terms
    return terms
end

-- Returns nothing if the key has gone unused for long enough, and else what `judge` does.
local function judge_use(terms, key, written_ms, recorded_ms)
    local by_ms = now_ms - terms.unused_ms - CLOCK_LAG_MS
    local shown_ms, blind_ms = read_use(terms, key, written_ms, recorded_ms)
    if not shown_ms or shown_ms > by_ms or shares_clock(key) then return false, 'used' end
    if recorded_ms and recorded_ms > by_ms then return true, 'last_use' end
    if blind_ms > by_ms + CLOCK_LAG_MS then return true, 'idle_clock' end
    if terms.streams_are_awaited == 1 and call('TYPE', key).ok == 'stream' then return true, 'in_use' end
end

local function new_judge(terms)
    local above, below, written_by_ms = terms.above, terms.below, terms.written_by_ms
    local asks_use, doubted_until_ms = terms.unused_ms > 0, terms.doubted_until_ms
    return function(key, lcn, written_ms, stamp, recorded_ms)
        if lcn then
            if lcn >= below or lcn <= above or written_ms > written_by_ms then return false, 'written' end
        elseif stamp then
            return false, 'damaged'
        elseif terms.unstamped == 0 then
            return false, 'unstamped'
        end
        if asks_use then
            local is_within, verdict = judge_use(terms, key, written_ms, recorded_ms)
            if verdict then return is_within, verdict end
        end
        if lcn and written_ms < doubted_until_ms and may_be_newer_than_stamp(terms, key, written_ms) then
            return true, 'doubted'
        end
        return true, 'stale'
    end
end

-- Returns a function of a key, its number, its time, its packed stamp (false if it has none) and its stored
-- last use. That says whether the key is within the limits as far as is plain to see, and then gives its
-- verdict so far. Only a key that is 'stale' may go.
local function judge_by(limits)
    judges[limits] = judges[limits] or new_judge(terms_of(limits))
    return judges[limits]
end

-- The end of the second in which the key was last used as far as this server and its stored last use tell, or
-- 0.
local function last_use_ms(key, limits, written_ms, recorded_ms)
    local shown_ms = read_use(terms_of(limits), key, written_ms, recorded_ms) or 0
    return math.max(shown_ms, recorded_ms or 0, written_ms and written_ms + 1 or 0)
end
-- luacheck: pop

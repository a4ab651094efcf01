-- Returns survey's error, {db, slot, microseconds until then} for each partition that has work, and the time.
--#include "tasks/survey.lua"
--#include "tasks/rounds.lua"
local now, now_us = read_clock()
local found = {}
local failure = survey(function(db, slot, keys)
    if call('EXISTS', keys.pending, keys.delivered, keys.watched) == 0 then return end
    local wake = next_wake(keys.pending, keys.delivered, keys.watched, slot, now)
    if wake < math.huge then found[#found + 1] = {db, slot, wake * 1000 - now_us} end
end)
return {failure, found, now}

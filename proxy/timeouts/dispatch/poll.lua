-- Returns the number of partitions not read, and for each that has work {db, slot, microseconds until then}.
--#include "timeouts/store/survey.lua"
local _, now_us = read_clock()
local found = {}
local unread = survey(function(db, slot, sets)
    if call('EXISTS', sets.pending, sets.delivered, sets.watched) == 0 then return end
    local wake = math.huge
    for _, index in ipairs({sets.pending, sets.delivered, sets.watched}) do
        wake = math.min(wake, tonumber(call('ZRANGE', index, 0, 0, 'WITHSCORES')[2]) or wake)
    end
    found[#found + 1] = {db, slot, wake * 1000 - now_us}
end)
return {unread, found}

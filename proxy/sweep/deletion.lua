-- What copy.lua and delete.lua share; see deletion.h.
--#include "upstream/prelude.lua"
--#include "sweep/deletion.h"
--#include "sweep/verdict.lua"
--#include "sweep/reasons.lua"
--#include "sweep/size.lua"
-- luacheck: push ignore 211
-- Its kind, idle seconds, clock_second, the time and forks(); then a value's summary.
local PROOF_FORMAT = '>BI4I6I6I4'
local kept, taken, taken_count, noted = {}, {}, 0, {}
for reason = 1, KEPT_REASON_COUNT do kept[reason] = 0 end

local function keep(reason, count)
    kept[reason + 1] = kept[reason + 1] + (count or 1)
end

-- Calls `take` with each stale key of the group, its packed stamp and its place, until that returns true.
local function each_stale_key(group, take)
    local verdicts, stamps, keys, places = verdicts_of(group)
    for j = 1, #keys do
        local i = places[j]
        if verdicts[i] ~= 'stale' then
            keep(reasons[verdicts[i]] or KEPT_DOUBTED)
        elseif take(keys[j], stamps[i], i) then
            return
        end
    end
end

-- Idle clocks stand still while Redis has a child. Returns how many it has had, and whether one is running.
local fork_count, has_child
local function forks()
    if not fork_count then
        local info = redis.pcall('INFO', 'persistence', 'stats')
        info = type(info) == 'string' and info or ''
        local _, at = string.find(info, '\ntotal_forks:', 1, true)
        fork_count = at and tonumber(string.match(info, '^%d+', at + 1)) or 0
        has_child = string.find(info, '_in_progress:1', 1, true) ~= nil
    end
    return fork_count, has_child
end

-- A dump ends in a checksum of itself.
local function summary_of(value, expires_at)
    return string.sub(value, -8) .. struct.pack('>I4d', #value, expires_at)
end

local function answer(rows_done)
    return {now_ms, kept, taken, rows_done, noted}
end
-- luacheck: pop

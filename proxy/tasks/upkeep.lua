-- Returns survey's error, {db, slot} for each partition in which a key has a TTL, and for a Cluster the slot
-- and the estimated bytes of the largest hash of tasks.
--#include "tasks/survey.lua"
-- Enough to notice large payloads among many small ones.
local SAMPLES = 500

local expiring, largest_slot, largest_bytes = {}, 0, 0

local function has_ttl(keys)
    for _, key in pairs(keys) do
        if call('PEXPIRETIME', key) >= 0 then return true end
    end
end

local failure = survey(function(db, slot, keys)
    if call('EXISTS', keys.tasks) == 0 then return end
    if has_ttl(keys) then expiring[#expiring + 1] = {db, slot} end
    local bytes = in_cluster(keys.tasks) and call('MEMORY', 'USAGE', keys.tasks, 'SAMPLES', SAMPLES) or 0
    if bytes > largest_bytes then largest_slot, largest_bytes = slot, bytes end
end)
return {failure, expiring, largest_slot, largest_bytes}

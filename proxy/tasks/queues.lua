-- What is known of each queue, in the hash QUEUES. A script loads a queue once, changes it in memory, and
-- ends with write_queues. The fields:
--
--   name                         the queue's entry in the register, for which sweeps spare it: twice the
--                                number of tasks that name the queue, plus one if it has been delivered to
--   SUMMARY .. name              its tasks in each phase, whether it is paused, and how its list has moved
--   CENSUS                       the partition's tasks in each phase, and the epoch of these counts
--
-- The counts let TIMEOUT QUEUES answer without reading a task. If they stop adding up, as after an upgrade,
-- recount in upkeep.lua starts a new epoch, which makes every count of the old one read as 0.
--
-- In a Cluster the counts are in the tasks' partitions, and the rest is in the queue's own slot.
--#include "tasks/context.lua"
-- luacheck: push ignore 211
local SUMMARY, CENSUS = OWN_PREFIX .. 'queue:', OWN_PREFIX .. 'census'

local queues, touched = {}, {} -- by name; and in a list, those that may have changed
local census, stored_census

local function has_counts(counts)
    return counts[1] ~= 0 or counts[2] ~= 0 or counts[3] ~= 0 or counts[4] ~= 0 or counts[5] ~= 0
end

-- What is missing or damaged reads as `blank`.
local function unpack_counts(packed, blank)
    if not packed then return blank end
    local readable, counts = pcall(cmsgpack.unpack, packed)
    return readable and type(counts) == 'table' and #counts >= #blank and counts or blank
end

local function load_census(packed)
    if census then return census end
    if packed == nil then packed = call('HGET', QUEUES, CENSUS) end
    census, stored_census = unpack_counts(packed, {0, 0, 0, 0, 0, now_us, 0}), packed
    return census
end

local function load_queue(name)
    local queue = queues[name]
    if queue then return queue end
    local field = SUMMARY .. name
    local stored = call('HMGET', QUEUES, name, field, CENSUS)
    local summary = unpack_counts(stored[2], {0, 0, 0, 0, 0, 0, 0, '', 0, 0, 0, 0})
    if summary[EPOCH] ~= load_census(stored[3])[EPOCH] then
        for phase = SCHEDULED, BURIED do summary[phase] = 0 end
    end
    local entry = tonumber(stored[1]) or 0
    queue = {name = name, field = field, summary = summary, stored = stored[2], entry = entry,
        tasks = math.floor(entry / 2), delivered = entry % 2 == 1}
    queues[name], touched[#touched + 1] = queue, queue
    return queue
end

-- The queue that a field of QUEUES is about, if any.
local function queue_in(field)
    if field:sub(1, #SUMMARY) == SUMMARY then return load_queue(field:sub(#SUMMARY + 1)) end
    return field:sub(1, #OWN_PREFIX) ~= OWN_PREFIX and load_queue(field)
end

-- A key whose type the proxy may not read counts as one, so that it stays spared.
local function holds_queue(key)
    local kind = redis.pcall('TYPE', key)
    return kind.err or kind.ok == 'list' or kind.ok == 'stream'
end

-- Returns whether the queue's entry has become one that only its key keeps alive.
local function gather_queue(queue, set, deleted)
    local summary, tasks = queue.summary, CLUSTER and 0 or math.max(queue.tasks, 0)
    local entry = tasks * 2 + (queue.delivered and (tasks > 0 or holds_queue(queue.name)) and 1 or 0)
    if entry ~= queue.entry then
        if entry == 0 then append(deleted, queue.name) else append(set, queue.name, entry) end
    end
    summary[EPOCH] = has_counts(summary) and census[EPOCH] or 0
    local packed = (summary[EPOCH] ~= 0 or summary[PAUSED] == 1 or summary[SENT_AT] ~= 0 or
        entry ~= 0 and summary[KIND] ~= '') and cmsgpack.pack(summary)
    if packed ~= queue.stored then
        if packed then append(set, queue.field, packed) else append(deleted, queue.field) end
    end
    return entry == 1 and queue.entry ~= 1
end

-- Nothing tells us when a worker empties a queue. So for each entry that may outlive its queue three others
-- are looked at again, which keeps the outdated ones to about a third.
local function write_queues()
    if not census then return end
    local set, deleted = {}, {}
    for _, queue in ipairs(touched) do
        if gather_queue(queue, set, deleted) then
            for _, field in ipairs(call('HRANDFIELD', QUEUES, 3)) do queue_in(field) end
        end
    end
    local packed = (has_counts(census) or census[PLACE] ~= nil) and cmsgpack.pack(census)
    if packed ~= stored_census then
        if packed then append(set, CENSUS, packed) else append(deleted, CENSUS) end
    end
    call_with_all('HSET', QUEUES, set)
    call_with_all('HDEL', QUEUES, deleted)
end
-- luacheck: pop

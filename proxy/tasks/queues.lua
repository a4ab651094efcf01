-- The register of queues, which the sweeper spares. A field's value is twice the number of tasks that name
-- the queue, plus one if it has been delivered to. Changes are gathered and written once, by write_queues.
--#include "tasks/context.lua"
-- luacheck: push ignore 211
local ONLY_DELIVERED_TO = '1'
local queue_changes = {}

local function change_of(queue)
    queue_changes[queue] = queue_changes[queue] or {tasks = 0}
    return queue_changes[queue]
end

-- In a Cluster a queue's entry is in the queue's slot, out of reach of its tasks; see cluster_reserve.lua.
local function count_task(queue, step)
    if CLUSTER then return end
    local change = change_of(queue)
    change.tasks = change.tasks + step
end

local function note_delivery(queue)
    change_of(queue).delivered = true
end

-- A key whose type the proxy may not read counts as one, so that it stays spared.
local function holds_queue(key)
    local kind = redis.pcall('TYPE', key)
    return kind.err or kind.ok == 'list' or kind.ok == 'stream'
end

-- Nothing tells us when a worker empties a queue. So whenever an entry that may outlive its queue is written,
-- three others are checked, which keeps the outdated ones to about a third.
local function prune_queues()
    local sample = call('HRANDFIELD', QUEUES, 3, 'WITHVALUES')
    for i = 1, #sample, 2 do
        if sample[i + 1] == ONLY_DELIVERED_TO and not holds_queue(sample[i]) then
            call('HDEL', QUEUES, sample[i])
        end
    end
end

local function write_queue(queue, change)
    local old = tonumber(call('HGET', QUEUES, queue)) or 0
    local tasks = math.max(math.floor(old / 2) + change.tasks, 0)
    local delivered = (change.delivered or old % 2 == 1) and (tasks > 0 or holds_queue(queue))
    local new = tasks * 2 + (delivered and 1 or 0)
    if new == old then return end
    if new == 0 then call('HDEL', QUEUES, queue) else call('HSET', QUEUES, queue, new) end
    if new == 1 then prune_queues() end
end

local function write_queues()
    for queue, change in pairs(queue_changes) do write_queue(queue, change) end
end
-- luacheck: pop

-- The third step of a dispatch: recording what came of an errand, and reporting to the proxy.
--#include "timeouts/store/life.lua"
-- luacheck: push ignore 211
local LONGEST_DELAY = 100 * 365 * 86400 * 1000
-- Each partition watches a queue for itself, so in a Cluster each has only its share of the looks.
local PARTITIONS = CLUSTER and 64 or 1

local dispatched, redelivered, died, lateness_us = 0, 0, 0, {}
local shortest_retry = {} -- of the copies just pushed, by target
-- Read now, because an error between a push and its record would have the push repeated.
local watched_queues = call('ZCARD', WATCHED)

-- A retry is late by at most the time between two looks at its queue: a tenth of its delay, within limits.
-- With many queues to watch, that time stretches to keep the looks to a thousand a second.
local function next_look(retry)
    return after(math.max(math.min(retry / 10, 1000), 20, watched_queues * PARTITIONS))
end

local function bury(task, reason)
    task.state, task.reason, task.place, task.ticket = 'dead', reason, nil, nil
    save_task(task, task.deadline)
    died = died + 1
end

local function give_up(task)
    if task.tick then return finish_firing(task) end
    local deliveries = task.attempt == 1 and ' delivery' or ' deliveries'
    bury(task, 'not acknowledged after ' .. task.attempt .. deliveries)
end

-- Only a new tick is timed while the copy waits. Other such tasks come last, in the order of their deadlines.
local function await_departure(task)
    save_task(task, task.tick or NEVER + task.deadline)
end

local function settle_delivery(task, outcome)
    if outcome.failure then
        task.attempt = task.attempt - 1
        return bury(task, outcome.failure)
    end
    dispatched = dispatched + 1
    if task.attempt > 1 then
        redelivered = redelivered + 1
    else
        lateness_us[#lateness_us + 1] = math.max(outcome.pushed - (task.since or task.deadline) * 1000, 0)
    end
    local retry, target = task.plan.retry, task.plan.target
    if not retry then return finish_firing(task) end
    task.state, task.pushed, task.place, task.ticket = 'delivered', outcome.pushed, outcome.place, nil
    await_departure(task)
    shortest_retry[target] = math.min(retry, shortest_retry[target] or NEVER)
end

-- The task that still waits for this copy to leave, if any does.
local function task_of_copy(copy)
    local task = load_tasks({copy.id})[1]
    if task.place and task.pushed == copy.pushed then return task end
    call('ZREM', LEDGER, copy.entry)
end

local function start_retry_delay(task)
    local delay = math.min(task.plan.retry * task.plan.backoff ^ (task.attempt - 1), LONGEST_DELAY)
    task.place = nil
    save_task(task, math.min(after(delay), task.tick or NEVER))
end

local function settle_sighting(errand, sighting)
    for i = 1, sighting.left do
        local task = task_of_copy(errand.copies[i])
        if task then start_retry_delay(task) end
    end
    local waiting = errand.copies[sighting.left + 1]
    local moved = sighting.place and sighting.place ~= waiting.place and task_of_copy(waiting)
    if moved then
        moved.place = sighting.place
        await_departure(moved)
    end
    local rested = now + sighting.rest * PARTITIONS
    if not waiting or sighting.unsure then
        call('ZADD', WATCHED, rested, errand.target)
    elseif rested > now then
        call('ZADD', WATCHED, 'GT', rested, errand.target)
    end
end

-- Writes what was gathered, and returns the reply that take_report in dispatcher.c reads.
local function report(errands)
    for target, retry in pairs(shortest_retry) do call('ZADD', WATCHED, 'LT', next_look(retry), target) end
    write_tasks()
    local wake = NEVER
    for _, index in ipairs({PENDING, DELIVERED, WATCHED}) do
        wake = math.min(wake, tonumber(call('ZRANGE', index, 0, 0, 'WITHSCORES')[2]) or NEVER)
    end
    local _, finished_us = read_clock()
    return {wake * 1000 - finished_us, dispatched, redelivered, died, lateness_us, errands or {}}
end
-- luacheck: pop

-- The third step of a dispatch: recording what came of a delivery, and reporting to the proxy.
--#include "tasks/ending.lua"
--#include "tasks/rounds.lua"
-- luacheck: push ignore 211
local dispatched, redelivered, postponed, lateness_us = 0, 0, 0, {}
local shortest_retry = {} -- of the copies just pushed, by target
local extra_polls = {} -- their times, by target

-- Takes a step that calls no command. If it throws, the task is dead and the script goes on with the others.
local function isolate(step, task, value)
    local finished, result = pcall(step, task, value)
    if finished then return result end
    bury(task, 'lcnproxy could not process this task: ' .. tostring(result))
end

-- Nothing is known of the task but its id, so the record becomes the payload of a dead one, for an operator.
local function bury_damaged(task, index)
    task.plan = plan_of(cmsgpack.pack('l' .. OWN_PREFIX .. 'damaged', nil, true))
    task.old_index, task.deadline, task.payload, task.damaged = index, now, task.damaged, nil
    bury(task, 'its stored record is damaged, and is shown as the payload')
end

-- Takes back an attempt that pushed nothing, to make it again after the delay.
local function put_off(task, delay)
    task.ticket, task.attempt = nil, task.attempt - 1
    if task.attempt == 0 then
        forget_firing(task)
        task.state = 'pending'
    end
    save_task(task, after(delay))
end

local function settle_push(task, outcome)
    if outcome.failure then
        note_failure(task, outcome.failure)
        task.attempt = task.attempt - 1
        return bury(task, outcome.failure)
    elseif outcome.paused then
        return put_off(task, 100)
    elseif outcome.postponed then
        -- The longer memory stays full, the less often the many tasks that may be waiting are tried.
        postponed = postponed + 1
        return put_off(task, math.max(math.min((now - (task.since or task.deadline)) / 10, 30000), 500))
    end
    dispatched = dispatched + 1
    if task.attempt > 1 then
        redelivered = redelivered + 1
    else
        lateness_us[#lateness_us + 1] = outcome.pushed - (task.since or task.deadline) * 1000
    end
    local retry, target = task.plan.retry, task.plan.target
    if not retry then return finish_firing(task) end
    task.state, task.pushed, task.place, task.stage = 'delivered', outcome.pushed, outcome.place, nil
    if task.ticket then task.ticket = nil end
    await_attempt(task)
    if retry < (shortest_retry[target] or NEVER) then shortest_retry[target] = retry end
end

-- The task that still waits for this copy to leave, if any does.
local function task_of_copy(copy)
    local task = loaded[copy.id] or load_tasks({copy.id})[1]
    if task.place and task.pushed == copy.pushed then return task end
    if task.damaged then bury_damaged(task, DELIVERED) end
    call('ZREM', LEDGER, copy.entry)
end

local function start_retry_delay(task)
    task.place = nil
    await_attempt(task, after(retry_delay(task)))
end

-- Takes what poll_queue in queue_poll.lua has seen.
local function settle_poll(delivery, seen)
    local ids = {}
    for i = 1, seen.left do ids[i] = delivery.copies[i].id end
    load_tasks(ids)
    for i = 1, seen.left do
        local task = task_of_copy(delivery.copies[i])
        if task then isolate(start_retry_delay, task) end
    end
    local waiting = delivery.copies[seen.left + 1]
    local moved = seen.place and seen.place ~= waiting.place and task_of_copy(waiting)
    if moved then
        moved.place = seen.place
        isolate(await_attempt, moved)
    end
    -- Each partition polls a queue for itself, so in a Cluster each has only its share of Redis's time.
    local rest = seen.rest * (CLUSTER and CLUSTER_PARTITIONS or 1)
    if not waiting or seen.unsure or rest > SHORTEST_INTERVAL then
        extra_polls[delivery.target] = now + rest
    end
end

local function write_dispatch()
    for target, retry in pairs(shortest_retry) do call('ZADD', WATCHED, 'LT', interval_for(retry), target) end
    for target, time in pairs(extra_polls) do call('ZADD', WATCHED, time, target) end
    write_tasks()
end

-- For take_report in dispatcher.c.
local function report(wake, clock_us)
    return {news(math.min(wake, NEVER), clock_us), dispatched, redelivered, postponed, lateness_us}
end
-- luacheck: pop

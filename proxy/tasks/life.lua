-- The steps in a task's life that both commands and the dispatcher take.
--#include "tasks/store.lua"
-- luacheck: push ignore 211
-- Whether the task can still be called off. In a Cluster, one on its way to its queue may have arrived, and
-- if that was all it had to do, it is as good as gone.
local function is_revocable(task)
    return task.state and (not task.ticket or task.plan.retry or task.plan.repeats)
end

local function erase_task(task)
    count_task(task.plan.queue, -1)
    task.state = nil
    save_task(task, NEVER)
end

local function forget_firing(task)
    if task.firing then
        task.attempt, task.firing, task.pushed, task.place = nil, nil, nil, nil
        task.tick, task.ticket, task.retry_at, task.explained = nil, nil, nil, nil
    end
end

local function make_pending(task, deadline)
    forget_firing(task)
    if task.guessed then task.guessed = nil end
    task.state, task.deadline = 'pending', deadline
    if task.since or deadline < now then task.since = deadline < now and now or nil end
    save_task(task, deadline)
end

-- What the proxy is to count and log: how many tasks died, and the id and reason of each tick that failed.
local died, failed_ticks = 0, {}

-- For dispatcher_take_news. `wake` is when the dispatcher is next needed.
local function news(wake, clock_us)
    return {wake * 1000 - clock_us, died, failed_ticks}
end
-- luacheck: pop

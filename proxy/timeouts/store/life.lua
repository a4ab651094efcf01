-- The steps in a task's life that both commands and the dispatcher take.
--#include "timeouts/store/tasks.lua"
-- luacheck: push ignore 211
-- Whether the task can still be called off. In a Cluster, one on its way to its queue may have arrived, and
-- if that was all it had to do, it is as good as gone.
local function is_revocable(task)
    return task.state and (not task.ticket or task.plan.retry or task.plan.every)
end

local function erase_task(task)
    count_task(task.plan.queue, -1)
    task.state = nil
    save_task(task, NEVER)
end

local function forget_firing(task)
    if task.firing then
        task.attempt, task.firing, task.pushed, task.place = nil, nil, nil, nil
        task.tick, task.ticket, task.reason = nil, nil, nil
    end
end

local function make_pending(task, deadline)
    forget_firing(task)
    task.state, task.deadline, task.since = 'pending', deadline, deadline < now and now or nil
    save_task(task, deadline)
end

-- The current firing needs nothing more.
local function finish_firing(task)
    if task.tick then make_pending(task, task.tick) else erase_task(task) end
end
-- luacheck: pop

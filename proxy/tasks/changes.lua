-- The actions that change or remove a task that exists. They add next to nothing, so they work with memory
-- full.
--#include "tasks/rows.lua"
--#include "tasks/worker.lua"

-- CANCELALL and REQUEUEALL say in what target, and perhaps what state, they found the task.
local function is_as_found(task, target, state)
    return not target or (task.plan.target == target and task.state == (state or task.state))
end

local function cancel(task, ...)
    if not is_revocable(task) or not is_as_found(task, ...) then return 0 end
    erase_task(task)
    return 1
end

local function requeue(task, ...)
    if task.state ~= 'dead' or not is_as_found(task, ...) then return 0 end
    task.reason = nil
    make_pending(task, task.deadline)
    return 1
end

local function reschedule(task, only_later, only_sooner, absolute, time)
    if task.state ~= 'pending' or task.ticket then return 0 end
    local deadline, old = absolute and time or after(time), task.deadline
    local moves = deadline > old and not only_sooner or deadline < old and not only_later
    if not moves then return 0 end
    make_pending(task, deadline)
    return 1
end

local CHANGES = {
    cancel = cancel, requeue = requeue, reschedule = reschedule,
    ack = ack, extend = extend, nack = nack, fail = fail,
}

local function run_change(action)
    lift_memory_check(QUEUES)
    return run_rows(CHANGES[action], load_rows(2))
end

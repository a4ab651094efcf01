-- The actions that change or remove a task that exists. Each returns 1, or 0 if it changed nothing. They add
-- next to nothing, so they work with memory full.
--#include "tasks/ending.lua"
--#include "tasks/rows.lua"

-- CANCELALL and REQUEUEALL say in what target, and perhaps what state, they found the task.
local function is_as_found(task, target, state)
    return not target or (task.plan.target == target and (not state or is_in_state(task, state)))
end

local function cancel(task, ...)
    if not is_revocable(task) or not is_as_found(task, ...) then return 0 end
    erase_task(task)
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

-- What a worker can say of a delivery. A token comes as its two serials, which are 0 if it is malformed.

local function is_current(task, firing)
    return firing == task.firing and task.state and task.plan.retry
end

-- In a Cluster a worker can be quicker than the news that its copy was pushed, so the task still has a
-- ticket.
local function ack(task, firing, pushed)
    if not is_current(task, firing) or not (task.ticket or pushed <= (task.pushed or 0)) then return 0 end
    if task.failed then task.failed = nil end
    finish_firing(task)
    return 1
end

-- Whether the token is that of the latest delivery of an open firing.
local function is_latest(task, firing, pushed)
    if not is_current(task, firing) or task.state == 'dead' then return false end
    if task.ticket then return pushed > (task.pushed or 0) end
    return pushed == task.pushed
end

-- The same, and if so its copy has left the queue and a worker has it.
local function take_latest(task, firing, pushed)
    if not is_latest(task, firing, pushed) then return false end
    task.state, task.pushed, task.place = 'delivered', pushed, nil
    if task.ticket then task.ticket = nil end
    if task.stage == BACKING_OFF then task.stage = nil end
    return true
end

-- TIMEOUT POP has taken this copy from the queue. 0 tells it to drop the copy.
local function take(task, firing, pushed, queue, lease)
    if not (task.state and task.plan.queue == queue and take_latest(task, firing, pushed)) then return 0 end
    task.stage = lease and LEASED
    await_attempt(task, after(lease or retry_delay(task)))
    return 1
end

local function extend(task, firing, pushed, duration)
    if not take_latest(task, firing, pushed) then return 0 end
    await_attempt(task, after(duration))
    return 1
end

local function take_failure(task, firing, pushed, reason, default_reason)
    if not take_latest(task, firing, pushed) then return false end
    if reason then task.reason, task.explained = reason, true end
    note_failure(task, reason or default_reason)
    return true
end

local function nack(task, firing, pushed, reason, delay)
    if not take_failure(task, firing, pushed, reason, 'a worker sent NACK') then return 0 end
    if task.attempt >= task.plan.attempts then
        fail_firing(task, 'a worker sent NACK, and no attempt was left')
    else
        back_off(task, delay)
    end
    return 1
end

local function fail(task, firing, pushed, reason)
    if not take_failure(task, firing, pushed, reason, 'a worker sent FAIL') then return 0 end
    fail_firing(task, 'a worker sent FAIL')
    return 1
end

local CHANGES = {
    cancel = cancel, reschedule = reschedule, take = take,
    ack = ack, extend = extend, nack = nack, fail = fail,
}

-- luacheck: push ignore 211
local function run_change(name)
    lift_memory_check(QUEUES)
    return run_rows(CHANGES[name], load_rows(2))
end
-- luacheck: pop

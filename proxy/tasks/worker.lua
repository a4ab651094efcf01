-- What a worker can say of a delivery: ACK, EXTEND, NACK and FAIL. Each returns 1, or 0 for a stale token.
--#include "tasks/firing.lua"

-- A token comes as its two serials, which are 0 if it is malformed.
local function is_current(task, firing)
    return firing == task.firing and task.state and task.plan.retry
end

-- In a Cluster a worker can be quicker than the news that its copy was pushed, so the task still has a
-- ticket.
local function ack(task, firing, pushed)
    if not is_current(task, firing) or not (task.ticket or pushed <= (task.pushed or 0)) then return 0 end
    finish_firing(task)
    return 1
end

-- Whether the token is that of the latest delivery of an open firing. If so, its copy has left the queue.
local function take_latest(task, firing, pushed, reason)
    local recorded = task.pushed or 0
    if not is_current(task, firing) or task.state == 'dead' then return false end
    if task.ticket and pushed <= recorded or not task.ticket and pushed ~= recorded then return false end
    task.state, task.pushed, task.place, task.ticket = 'delivered', pushed, nil, nil
    if reason then task.reason, task.explained = reason, true end
    return true
end

local function extend(task, firing, pushed, duration)
    if not take_latest(task, firing, pushed) then return 0 end
    await_attempt(task, after(duration))
    return 1
end

local function nack(task, firing, pushed, reason, delay)
    if not take_latest(task, firing, pushed, reason) then return 0 end
    if task.attempt >= task.plan.attempts then
        fail_firing(task, 'a worker sent NACK, and no attempt was left')
    else
        await_attempt(task, after(delay or retry_delay(task)))
    end
    return 1
end

local function fail(task, firing, pushed, reason)
    if not take_latest(task, firing, pushed, reason) then return 0 end
    fail_firing(task, 'a worker sent FAIL')
    return 1
end

-- Every command on tasks named by id. They share one script so that, when Redis has forgotten it, none of
-- them overtakes an earlier one. ARGV is the name of an action, and then its rows.
--#include "timeouts/actions/capture.lua"
--#include "timeouts/inspect/describe.lua"
local function get(task)
    return task.state and describe(task) or 0
end

local function peek(task)
    return task.state and task.plan.target or ''
end

local function cancel(task)
    if not is_revocable(task) then return 0 end
    erase_task(task)
    return 1
end

-- A token is the serial of a firing and that of one of its deliveries.
local function is_current(task, token)
    local firing, pushed = token:match('^([1-9]%d*)%-([1-9]%d*)$')
    if not firing or not task.plan.retry or tonumber(firing) ~= task.firing then return false end
    -- In a Cluster a worker can be quicker than the news that its copy was pushed.
    return task.ticket or tonumber(pushed) <= (task.pushed or 0)
end

local function ack(task, token)
    if not task.state or not is_current(task, token) then return 0 end
    finish_firing(task)
    return 1
end

local function requeue(task)
    if task.state ~= 'dead' then return 0 end
    make_pending(task, task.deadline)
    return 1
end

local ROW_ACTIONS = {set = schedule, get = get, peek = peek, cancel = cancel, ack = ack, requeue = requeue}
local WORKS_WITH_MEMORY_FULL = {cancel = true, ack = true, requeue = true}

local action = ARGV[1]
if action == 'capture' then return capture() end
if WORKS_WITH_MEMORY_FULL[action] then lift_memory_check(QUEUES) end
return run_rows(ROW_ACTIONS[action], load_rows(2))

-- Every command on tasks named by id. They share one script so that, when Redis has forgotten it, none of
-- them overtakes an earlier one. ARGV is the name of an action, and then its rows.
--#include "timeouts/capture.lua"
--#include "timeouts/describe.lua"
local function get(task)
    return task and describe(task) or 0
end

local function peek(task)
    return task and task.target or ''
end

local function cancel(task)
    -- A task on its way to another slot may have arrived, and if that was all it had to do, it is too late.
    if not task or (task.ticket and not task.retry and not task.every) then return 0 end
    erase_task(task)
    return 1
end

-- A token is the serial of a firing and that of one of its deliveries.
local function is_current(task, token)
    local firing, pushed = token:match('^([1-9]%d*)%-([1-9]%d*)$')
    if not firing or not task.retry or tonumber(firing) ~= task.firing then return false end
    -- In a Cluster a worker can be quicker than the news that its copy was pushed.
    return task.ticket or tonumber(pushed) <= (task.pushed or 0)
end

local function ack(task, _, at)
    if not task or not is_current(task, ARGV[at]) then return 0 end
    lift_memory_check(QUEUES)
    finish_firing(task)
    return 1
end

local function requeue(task)
    if not task or task.state ~= 'dead' then return 0 end
    lift_memory_check(QUEUES)
    make_pending(task, task.deadline)
    return 1
end

local action = table.remove(ARGV, 1)
if action == 'set' then return run_rows(SCHEDULE_WORDS, schedule) end
if action == 'ack' then return run_rows(1, ack) end
if action == 'capture' then return capture() end
return run_rows(0, ({get = get, peek = peek, cancel = cancel, requeue = requeue})[action])

-- A task as TIMEOUT GET, LIST and SCAN show it: names and values, among them every option that it was set
-- with. `false` becomes nil.
--#include "tasks/ending.lua"

-- Not known while a copy waits in the queue, since the retry delay starts when it leaves, nor during a pause.
local function next_delivery(task)
    if task.parked then return nil end
    if task.state ~= 'delivered' then return task.state == 'pending' and task.deadline end
    if (task.attempt or 0) >= (task.plan.attempts or 0) then return task.tick end
    if task.plan.no_overlap then return task.retry_at end
    local wake = tonumber(call('ZSCORE', DELIVERED, task.id))
    return wake and wake < NEVER and wake
end

local function describe_failures(task)
    local shown = {}
    for i, failure in ipairs(task.failures or {}) do
        shown[i] = {'time', failure[1], 'attempt', failure[2], 'reason', failure[3]}
    end
    return shown
end

local function describe(task)
    local plan = task.plan
    local shown = {
        'deadline', task.deadline, 'queue', plan.queue, 'payload', task.payload or false,
        'state', task.state, 'attempt', task.attempt or 0,
        'type', is_stream(plan.target) and 'stream' or 'list', 'raw', plan.raw and 1 or 0,
        'next_at', next_delivery(task) or false, 'reason', task.reason or false,
        'failures', describe_failures(task),
    }
    local function show(name, value)
        if value then append(shown, name, value) end
    end
    show('right', pushes_right(plan.target) and 1)
    show('every', plan.every)
    show('cron', plan.cron)
    show('tz', plan.zone)
    show('nooverlap', plan.no_overlap and 1)
    show('failed_ticks', plan.repeats and (task.failed_ticks or 0))
    show('failed', task.failed and 1)
    show('next_tick', task.tick)
    show('backing_off', task.stage == BACKING_OFF and 1)
    show('retry', plan.retry)
    show('backoff', plan.retry and tostring(plan.backoff))
    show('attempts', plan.attempts)
    show('maxdelay', plan.max_delay)
    show('jitter', plan.jitter and tostring(plan.jitter))
    show('token', task.pushed and token_of(task, task.pushed))
    return shown
end

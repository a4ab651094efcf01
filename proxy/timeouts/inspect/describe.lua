-- A task as TIMEOUT GET and LIST show it: names and values. An absent payload becomes nil.
--#include "timeouts/store/tasks.lua"
local function describe(task)
    local plan = task.plan
    local shown = {
        'deadline', task.deadline, 'queue', plan.queue, 'payload', task.payload or false,
        'state', task.state, 'attempt', task.attempt or 0,
    }
    if plan.every then append(shown, 'every', plan.every) end
    if plan.retry then
        append(shown, 'retry', plan.retry)
        append(shown, 'backoff', tostring(plan.backoff))
        append(shown, 'attempts', plan.attempts)
    end
    if task.reason then append(shown, 'reason', task.reason) end
    return shown
end

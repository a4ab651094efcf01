-- A task as TIMEOUT GET and LIST show it: names and values. An absent payload becomes nil.
--#include "timeouts/store.lua"
local function describe(task)
    local shown = {
        'deadline', task.deadline, 'queue', queue_of(task.target), 'payload', task.payload or false,
        'state', task.state, 'attempt', task.attempt or 0,
    }
    for _, name in ipairs({'every', 'retry', 'backoff', 'attempts', 'reason'}) do
        if task[name] then
            shown[#shown + 1] = name
            shown[#shown + 1] = name == 'backoff' and tostring(task.backoff) or task[name]
        end
    end
    return shown
end

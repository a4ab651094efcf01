-- TIMEOUT REQUEUE.
--#include "timeouts/rows.lua"
lift_memory_check(QUEUES)
return run_rows(0, function(task)
    if not task or task.state ~= 'dead' then return 0 end
    make_pending(task, task.deadline)
    return 1
end)

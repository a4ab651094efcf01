-- TIMEOUT CANCEL.
--#include "timeouts/rows.lua"
lift_memory_check(QUEUES)
return run_rows(0, function(task)
    -- A task on its way to another slot may have arrived, and if that was all it had to do, it is too late.
    if not task or (task.ticket and not task.retry and not task.every) then return 0 end
    erase_task(task)
    return 1
end)

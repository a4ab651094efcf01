-- TIMEOUT ACK. A token is the serial of a firing and that of one of its deliveries.
--#include "timeouts/rows.lua"
local function is_current(task, token)
    local firing, pushed = token:match('^([1-9]%d*)%-([1-9]%d*)$')
    if not firing or not task.retry or tonumber(firing) ~= task.firing then return false end
    -- In a Cluster a worker can be quicker than the news that its copy was pushed.
    return task.ticket or tonumber(pushed) <= (task.pushed or 0)
end

lift_memory_check(QUEUES)
return run_rows(1, function(task, _, at)
    if not task or not is_current(task, ARGV[at]) then return 0 end
    finish_firing(task)
    return 1
end)

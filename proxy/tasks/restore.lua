-- Sets a task as `schedule` does with the last values, and then puts it as far on in its life as it had come.
--#include "tasks/schedule.lua"
--#include "tasks/firing.lua"
local function restore(task, state, deadline, attempt, next_at, reason, failures, firing, pushed, ...)
    local result = schedule(task, ...)
    if result ~= 1 then return result end
    local plan, first_tick = task.plan, task.deadline
    make_pending(task, deadline)
    task.reason, task.failed_ticks = reason, failures
    if state == 'pending' then return 1 end

    task.state, task.attempt = state, attempt
    task.firing, task.pushed = firing > 0 and firing or next_serial(), pushed > 0 and pushed or nil
    task.tick = plan.every and next_interval(task) or plan.cron and first_tick
    if state == 'delivered' then await_attempt(task, next_at or after(retry_delay(task))) end
    return 1
end

-- Sets one task from the values that schedule_add packed. Returns 1, or 0 if NX or XX forbade it.
--#include "timeouts/actions/rows.lua"
local function schedule(task, only_if_new, only_if_present, absolute, time, packed_plan, payload)
    if (only_if_new and task.state) or (only_if_present and not is_revocable(task)) then return 0 end
    if task.state then count_task(task.plan.queue, -1) end
    task.plan, task.payload = plan_of(packed_plan), payload
    count_task(task.plan.queue, 1)
    make_pending(task, absolute and time or after(time))
    return 1
end

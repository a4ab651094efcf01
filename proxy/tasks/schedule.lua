-- Sets one task from the values that schedule_add packed. Returns 1, or 0 if NX or XX forbade it.
-- For CRON, `time` is the first tick after `guess`, which is what the proxy took Redis's clock to be.
--#include "tasks/rows.lua"
local function schedule(task, only_if_new, only_if_present, absolute, time, guess, packed_plan, payload)
    if (only_if_new and task.state) or (only_if_present and not is_revocable(task)) then return 0 end
    local plan = plan_of(packed_plan)
    if plan.right and not redis.acl_check_cmd('RPUSH', plan.queue, '') then
        return {err = "NOPERM RIGHT needs +rpush, which the proxy's Redis user lacks"}
    end
    if task.state then
        count_task(task.plan.queue, -1)
        task.reason, task.failed_ticks = nil, nil
    end
    task.plan, task.payload = plan, payload
    count_task(plan.queue, 1)
    make_pending(task, absolute and time or after(time))
    if guess and (now < guess or now >= time) then
        task.guessed, task.since = true, nil
        save_task(task, now)
    end
    return 1
end

-- Sets one task from the words that schedule_add wrote. Returns 1, or 0 if NX or XX forbade it.
--#include "timeouts/actions/rows.lua"
local SCHEDULE_WORDS = 4

local function schedule(task, at)
    local condition, time, plan = ARGV[at], ARGV[at + 1], plan_of(ARGV[at + 2])
    if (condition == 'NX' and task.state) or (condition == 'XX' and not is_revocable(task)) then return 0 end
    if task.state then count_task(task.plan.queue, -1) end
    count_task(plan.queue, 1)
    task.plan, task.payload = plan, plan.has_payload and ARGV[at + 3] or nil
    make_pending(task, time:sub(1, 1) == '+' and after(tonumber(time)) or tonumber(time))
    return 1
end

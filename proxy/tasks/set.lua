-- Sets one task from the values that schedule_pack packed.
--#include "tasks/rows.lua"

-- An application declares its repeating tasks at every start, which must not drop a run that is due or open.
local function keeps_firing(task, plan)
    local old = task.plan
    if not (plan.repeats and old.repeats) or task.state == 'dead' then return false end
    if not task.firing then return task.deadline <= now and not task.guessed end
    return plan.retry and old.retry and (plan.target == old.target or not task.ticket)
end

-- If the new schedule starts now or earlier, the firing that is kept stands for its first tick. A copy that
-- waits in another queue than the new one is taken to have left it.
local function redeclare(task, old_target, tick)
    local every, present = task.plan.every, after(0)
    if every and tick <= present then tick = tick + (math.floor((present - tick) / every) + 1) * every end
    task.tick, task.guessed = tick, nil
    if task.ticket then return save_task(task, after(TICKET_MS)) end
    if not task.firing then return save_task(task, task.deadline) end
    if task.plan.target ~= old_target then task.place = nil end
    await_attempt(task, not task.place and (task.retry_at or after(retry_delay(task))) or nil)
end

-- Returns 1, or 0 if NX or XX forbade it. For CRON, `time` is the first tick after `guess`, which is what the
-- proxy took Redis's clock to be.
local function schedule(task, only_if_new, only_if_present, absolute, time, guess, packed_plan, payload)
    if (only_if_new and task.state) or (only_if_present and not is_revocable(task)) then return 0 end
    local plan, old = plans[packed_plan] or plan_of(packed_plan), task.state and task.plan
    local keeps, deadline = old and keeps_firing(task, plan), absolute and time or after(time)
    if old then
        task.reason, task.failed_ticks = keeps and task.explained and task.reason or nil, nil
        if not (plan.repeats and old.repeats) then task.failures, task.failed = nil, nil end
    end
    task.plan, task.payload = plan, payload
    local misguessed = guess and (now < guess or now >= time)
    if keeps then
        redeclare(task, old.target, misguessed and now or deadline)
    else
        make_pending(task, deadline)
        if misguessed then task.since, task.wake = nil, now end
    end
    if misguessed then task.guessed = true end
    return 1
end

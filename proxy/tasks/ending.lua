-- How an attempt fails, and how a firing or a task ends. It stands apart from life.lua because TIMEOUT SET
-- needs none of it, and inside MULTI sends its script whole.
--#include "tasks/life.lua"
-- luacheck: push ignore 211
local FAILURES_KEPT, LONGEST_KEPT_REASON = 5, 1024

local function erase_task(task)
    task.state = nil
    save_task(task, NEVER)
end

local function back_off(task, delay)
    task.stage = BACKING_OFF
    await_attempt(task, after(delay or retry_delay(task)))
end

local function finish_firing(task)
    if not task.tick then return erase_task(task) end
    local guessed = task.guessed
    make_pending(task, task.plan.no_overlap and task.plan.every and next_interval(task) or task.tick)
    task.guessed = guessed
end

-- A second word on one delivery replaces the first.
local function note_failure(task, reason)
    local failures = task.failures or {}
    local last = failures[#failures]
    if last and task.pushed and last[4] == task.pushed and last[2] == task.attempt then
        table.remove(failures)
    end
    failures[#failures + 1] = {now, task.attempt or 0, reason:sub(1, LONGEST_KEPT_REASON), task.pushed}
    if #failures > FAILURES_KEPT then table.remove(failures, 1) end
    task.failures = failures
end

local function bury(task, reason)
    task.state, task.reason, task.place, task.ticket, task.stage = 'dead', reason, nil, nil, nil
    save_task(task, task.deadline)
    died = died + 1
end

-- What a worker said of the firing counts for more than `reason`, here and in fail_firing.
local function count_failed_tick(task, reason)
    task.reason = task.explained and task.reason or reason
    task.failed_ticks, task.failed = (task.failed_ticks or 0) + 1, true
    append(failed_ticks, task.id, task.reason)
end

-- The current firing gets no more attempts.
local function fail_firing(task, reason)
    if not task.tick then return bury(task, task.explained and task.reason or reason) end
    count_failed_tick(task, reason)
    finish_firing(task)
end

-- `state` may also be 'failed': dead, or repeating and the last firing that ended has failed.
local function is_in_state(task, state)
    return task.state == state or state == 'failed' and (task.state == 'dead' or task.failed)
end
-- luacheck: pop

-- How a firing with RETRY waits for its next attempt, and how any firing ends.
--#include "tasks/life.lua"
--#include "tasks/limits.h"
-- luacheck: push ignore 211

-- The first tick of an EVERY task that is still to come.
local function next_interval(task)
    local every = task.plan.every
    return task.deadline + (math.floor((now - task.deadline) / every) + 1) * every
end

-- With JITTER the delay is drawn from a range that starts at the plain delay, so that a worker never has less
-- time than RETRY promises, unless the range has to move down to stay under MAXDELAY.
local function retry_delay(task)
    local plan = task.plan
    local cap = plan.max_delay or LONGEST_DELAY_MS
    local delay = math.min(plan.retry * plan.backoff ^ (task.attempt - 1), cap)
    if not plan.jitter then return delay end
    -- Some servers start math.random from the same seed in every script.
    local random = tonumber(redis.sha1hex(task.id .. struct.pack('d', now_us)):sub(1, 8), 16) / 2 ^ 32
    local spread = delay * plan.jitter
    return math.min(delay + spread, cap) - spread * random
end

-- Files a delivered task for its next attempt or its next tick, whichever is first. While its copy waits in
-- the queue there is no `retry_at`; if there is no tick either, it is filed last, in the order of deadlines.
local function await_attempt(task, retry_at)
    local tick = task.tick
    if task.plan.no_overlap then
        task.retry_at = retry_at
        -- A skipped interval can be made up for by arithmetic, but only the dispatcher can read a calendar.
        if task.plan.every then tick = nil end
    end
    save_task(task, math.min(retry_at or NEVER + task.deadline, tick or math.huge))
end

-- The current firing needs nothing more.
local function finish_firing(task)
    if not task.tick then return erase_task(task) end
    make_pending(task, task.plan.no_overlap and task.plan.every and next_interval(task) or task.tick)
end

local function bury(task, reason)
    task.state, task.reason, task.place, task.ticket = 'dead', reason, nil, nil
    save_task(task, task.deadline)
    died = died + 1
end

-- The current firing gets no more attempts. What a worker said of it counts for more than `reason`.
local function fail_firing(task, reason)
    reason = task.explained and task.reason or reason
    if not task.tick then return bury(task, reason) end
    task.reason, task.failed_ticks = reason, (task.failed_ticks or 0) + 1
    append(failed_ticks, task.id, reason)
    finish_firing(task)
end
-- luacheck: pop

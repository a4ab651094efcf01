-- The steps in a task's life that both commands and the dispatcher take.
--#include "tasks/store.lua"
-- luacheck: push ignore 211

-- Whether the task can still be called off. In a Cluster, one on its way to its queue may have arrived, and
-- if that was all it had to do, it is as good as gone.
local function is_revocable(task)
    return task.state and (not task.ticket or task.plan.retry or task.plan.repeats)
end

-- The next tick stays, since a firing that RUN began is off the schedule.
local function forget_firing(task)
    if not task.firing then return end
    task.attempt, task.firing, task.pushed, task.place, task.stage = nil, nil, nil, nil, nil
    task.ticket, task.retry_at, task.explained = nil, nil, nil
end

-- `tick` is given if the firing after this one is not to follow from the deadline.
local function make_pending(task, deadline, tick)
    forget_firing(task)
    if tick or task.tick or task.guessed then task.tick, task.guessed = tick, nil end
    task.state, task.deadline = 'pending', deadline
    if task.since or deadline < now then task.since = deadline < now and now or nil end
    save_task(task, deadline)
end

-- Waiting for the next attempt

-- The first tick of an EVERY task that is still to come.
local function next_interval(task)
    local every, from = task.plan.every, task.tick or task.deadline
    return task.tick and from > now and from or from + (math.floor((now - from) / every) + 1) * every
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
    local wake, tick = retry_at or NEVER + task.deadline, task.tick
    if tick then
        task.retry_at = retry_at
        -- A skipped interval can be made up for by arithmetic, but only the dispatcher can read a calendar.
        if tick < wake and not (task.plan.no_overlap and task.plan.every) then wake = tick end
    end
    save_task(task, wake)
end

-- What the proxy is to count and log: how many tasks died, and the id and reason of each tick that failed.
local died, failed_ticks = 0, {}

-- For dispatcher_take_news. `wake` is when the dispatcher is next needed.
local function news(wake, clock_us)
    local task_count = census and census[1] + census[2] + census[3] + census[4] + census[5] or -1
    return {wake * 1000 - clock_us, died, failed_ticks, task_count}
end
-- luacheck: pop

-- Every command on tasks named by id. They share one script so that, when Redis has forgotten it, none of
-- them overtakes an earlier one. ARGV is the name of an action, and then its rows.
--
-- Lua makes each function anew in every call, which for a few rows costs more than the work. So the common
-- actions return before the rest is reached.
--#include "tasks/set.lua"
local action = ARGV[1]
if action == 'set' then return run_rows(schedule, load_rows(2)) end
--#include "tasks/change.lua"

-- More changes, which no transaction can ask for

function CHANGES.requeue(task, ...)
    if task.state ~= 'dead' or not is_as_found(task, ...) then return 0 end
    task.reason = nil
    make_pending(task, task.deadline, task.tick)
    return 1
end

function CHANGES.run(task)
    if task.state == 'dead' then return CHANGES.requeue(task) end
    if task.ticket or not (task.state == 'pending' or task.stage == BACKING_OFF) then return 0 end
    if task.state == 'delivered' then
        await_attempt(task, now)
    elseif task.deadline > now or task.guessed then
        local guessed = task.guessed
        make_pending(task, now, task.plan.repeats and (task.tick or task.deadline))
        task.guessed = guessed
    end
    return 1
end

if CHANGES[action] then return run_change(action) end
--#include "stamp/one_key.lua"
--#include "tasks/describe.lua"

-- Reading

local READS = {}

function READS.get(task)
    return task.state and describe(task) or 0
end

function READS.peek(task)
    return task.state and task.plan.target or ''
end

-- Whether `take` would take this copy. One that it would not is stale for good.
function READS.wants(task, firing, pushed, queue)
    return task.state and task.plan.queue == queue and is_latest(task, firing, pushed) and 1 or 0
end

-- Sets a task as `schedule` does with the last values, and then puts it as far on in its life as it had come.
local function restore(task, progress, ...)
    local result = schedule(task, ...)
    if result ~= 1 then return result end
    local state, deadline, attempt, next_at, tick, reason, ticks_failed, failed, backing_off, firing, pushed,
        failures = cmsgpack.unpack(progress)
    local plan, first_tick = task.plan, task.deadline
    make_pending(task, deadline, plan.repeats and tick)
    task.reason, task.failed_ticks, task.failed = reason, ticks_failed, failed or nil
    task.failures = failures[1] and failures
    if state == 'pending' then return 1 end

    task.state, task.attempt = state, attempt
    task.firing, task.pushed = firing > 0 and firing or next_serial(), pushed > 0 and pushed or nil
    task.tick = task.tick or plan.every and next_interval(task) or plan.cron and first_tick
    if state == 'dead' then return 1 end
    task.stage = backing_off and BACKING_OFF or nil
    await_attempt(task, next_at or after(retry_delay(task)))
    return 1
end

-- Captured pushes. A row's own values are its list's target, a second id, and then those of `schedule`.

-- Producers number their tasks for each list, so where another list has the id, the task gets the second.
local function task_to_hold(task, _, _, target, second_id)
    local second = load_tasks({second_id})[1]
    local is_taken = task.state and task.plan.raw and task.plan.target ~= target
    return (is_taken or second.state and second.plan.target == target) and second or task
end

local function load_captured_rows(first)
    local tasks, values = load_rows(first)
    for i = 1, #tasks do tasks[i] = task_to_hold(tasks[i], cmsgpack.unpack(values[i])) end
    return tasks, values
end

local function hold(task, _, _, ...)
    return schedule(task, ...)
end

-- The last two keys are the stamps and the list. After the action come whether the list is to be stamped, the
-- number of elements that are not tasks, those elements, and the rows. Returns what run_rows does, followed
-- by the length of the list.
local function capture()
    local stamps, list, first_row = KEYS[#KEYS - 1], KEYS[#KEYS], ARGV[3] + 4
    local tasks, values = load_captured_rows(first_row)
    for i, task in ipairs(tasks) do
        if not is_checked(task, cmsgpack.unpack(values[i])) then return UNCHECKED end
    end
    local length = redis.pcall('LLEN', list)
    if type(length) == 'table' then return length end

    for i = 4, first_row - 1 do length = call('LPUSH', list, ARGV[i]) end
    if first_row > 4 then restamp_key(stamps, list, ARGV[2] == '1', now, now_us) end
    local reply = run_rows(hold, tasks, values)
    reply[#reply + 1] = length
    return reply
end

if action == 'capture' then return capture() end
if action == 'hold' then return run_rows(hold, load_captured_rows(2)) end
if action == 'peek_held' then return run_rows(READS.peek, load_captured_rows(2)) end
return run_rows(READS[action] or restore, load_rows(2))

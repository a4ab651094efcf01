-- Loading and storing tasks. TASKS holds each one's record, and its id is in the sorted set of its state,
-- scored by its wake: when the dispatcher must next attend to it (DEAD: by deadline).
--
-- A script loads its tasks with one command, changes them in memory, and writes them with one command a key.
--#include "tasks/ledger.lua"
--#include "tasks/queues.lua"
-- luacheck: push ignore 211
local INDEX = {pending = PENDING, delivered = DELIVERED, dead = DEAD}
local pack, unpack_values = cmsgpack.pack, cmsgpack.unpack

-- A plan is all that TIMEOUT SET says of a task but its id, deadline and payload. schedule.c packs it, and it
-- is stored so. Most tasks share theirs with many others, so a script unpacks each plan once.

local plans = {}

local function plan_of(packed)
    local plan = plans[packed]
    if plan then return plan end
    local target, owner, raw, every, retry, attempts, backoff, max_delay, jitter, no_overlap, cron, zone =
        unpack_values(packed)
    assert((not every or every > 0) and (not retry or retry > 0 and attempts > 0))
    plan = {
        packed = packed, target = target, queue = queue_of(target), raw = raw, every = every,
        retry = retry, attempts = attempts, backoff = backoff or 1, max_delay = max_delay, jitter = jitter,
        no_overlap = no_overlap, cron = cron, zone = zone, repeats = every or cron,
        owner = owner, -- the user who set it, as rows.lua gets it
    }
    plans[packed] = plan
    return plan
end

-- A record is a run of MessagePack values, to which new ones are only ever added at the end. Besides id,
-- state, deadline, plan and payload, a task has:
--   since         when it became due, if that was after its deadline
--   reason        its last failure, and `failures` the last five, each {time, attempt, reason, pushed}
--   failed_ticks  how many firings of a repeating task have failed, and `failed` whether the last one did
--   guessed       whether the next tick of a CRON task has yet to be worked out by Redis's clock
--   parked        whether it is due, and set aside because its queue is paused
-- And of its current firing:
--   attempt       the number of its last delivery
--   firing        its serial
--   pushed        the serial of its last delivery
--   place         where that copy was put, until it is known to have left
--   tick          the deadline of the next firing
--   ticket        the serial of a delivery that is under way in a Cluster
--   retry_at      of a repeating task, which may wake earlier for a tick: when the next attempt is due
--   explained     whether a worker gave the reason
--   stage         LEASED while a worker has it under POP's LEASE, BACKING_OFF once the attempt has failed

local function encode(task)
    if task.failures or task.stage or task.parked or task.failed then
        return pack(task.state, task.deadline, task.plan.packed, task.payload, task.since, task.attempt,
            task.firing, task.pushed, task.place, task.tick, task.ticket, task.reason, task.failed_ticks,
            task.guessed, task.retry_at, task.explained, task.stage, task.failures, task.parked, task.failed)
    elseif task.reason or task.tick or task.ticket or task.guessed or task.failed_ticks then
        return pack(task.state, task.deadline, task.plan.packed, task.payload, task.since, task.attempt,
            task.firing, task.pushed, task.place, task.tick, task.ticket, task.reason, task.failed_ticks,
            task.guessed, task.retry_at, task.explained)
    elseif task.firing or task.since then
        return pack(task.state, task.deadline, task.plan.packed, task.payload, task.since, task.attempt,
            task.firing, task.pushed, task.place)
    end
    return pack(task.state, task.deadline, task.plan.packed, task.payload)
end

local function copy_entry(task)
    local plan = task.plan
    plan.prefix = plan.prefix or ledger_prefix(WAITING_COPY, plan.target)
    return plan.prefix .. pack(task.pushed, task.id, task.place, plan.retry)
end

-- The entry in LEDGER that the task's delivery needs now, if any.
local function delivery_entry(task)
    return task.ticket and TICKETS .. pack(task.ticket) or task.place and copy_entry(task)
end

local function parked_entry(task)
    return task.parked and ledger_prefix(PARKED_TASK, task.plan.queue) .. pack(task.deadline, task.id)
end

local function phase_of(task)
    local state = task.state
    if state ~= 'delivered' then return state == 'pending' and SCHEDULED or BURIED end
    return task.place and WAITING or task.stage == BACKING_OFF and RETRYING or RUNNING
end

-- The fields that start with `old_` say how the task is filed in Redis, whatever becomes of it in memory.
-- Most tasks fit the 16 fields for which the table has room.
local function decode(id, record)
    local state, deadline, plan, payload, since, attempt, firing, pushed, place, tick, ticket, reason,
        failed_ticks, guessed, retry_at, explained, stage, failures, parked, failed = unpack_values(record)
    local index = INDEX[state]
    if not index or type(deadline) ~= 'number' or payload and type(payload) ~= 'string' then error() end
    plan = plans[plan] or plan_of(plan)
    local task = {
        id = id, state = state, deadline = deadline, plan = plan, payload = payload, since = since,
        attempt = attempt, firing = firing, pushed = pushed, place = place, stage = stage, wake = nil,
        old_index = index, old_plan = plan, old_phase = SCHEDULED, old_entry = nil,
    }
    if tick or ticket or reason or failed_ticks or guessed or failures or parked or failed then
        assert(type(failures or {}) == 'table')
        task.tick, task.ticket, task.reason, task.failed_ticks = tick, ticket, reason, failed_ticks
        task.guessed, task.retry_at, task.explained = guessed, retry_at, explained
        task.failures, task.parked, task.failed = failures, parked, failed
        task.old_parked_entry = parked_entry(task)
    end
    if index ~= PENDING then task.old_phase = phase_of(task) end
    if place or ticket then task.old_entry = delivery_entry(task) end
    return task
end

-- The queue and the serials of a delivered task's latest copy, at a fraction of the cost of decoding it.
local function latest_delivery(record)
    local state, _, plan, _, _, _, firing, pushed = unpack_values(record)
    if state == 'delivered' then return (plans[plan] or plan_of(plan)).queue, firing, pushed end
end

-- Loading

local loaded, changed, changed_count = {}, {}, 0

-- Returns a table for each id, the same for the same id. It has no state if there is no such task, or if its
-- record cannot be read, which is then kept as `damaged`.
local function load_tasks(ids, first, last)
    local tasks, count = {}, 0
    first, last = first or 1, last or #ids
    for from = first, last, MOST_WORDS do
        local records = call('HMGET', TASKS, unpack(ids, from, math.min(from + MOST_WORDS - 1, last)))
        for i = 1, #records do
            local id, record = ids[from + i - 1], records[i]
            local task = loaded[id]
            if record and not task then
                local readable, decoded = pcall(decode, id, record)
                task = readable and decoded or {id = id, damaged = record}
            end
            -- The nils make room for a new task's fields.
            task = task or {id = id, state = nil, deadline = nil, plan = nil, wake = nil}
            count = count + 1
            loaded[id], tasks[count] = task, task
        end
    end
    return tasks
end

local function save_task(task, wake)
    if not task.wake then
        changed_count = changed_count + 1
        changed[changed_count] = task
    end
    task.wake = wake
    if task.parked then task.parked = nil end
end

-- Counting. A recount walks the sorted sets in this order, and a change is counted only behind its place.

local WALK = {PENDING, DELIVERED, DEAD, [PENDING] = 1, [DELIVERED] = 2, [DEAD] = 3}

-- As a sorted set orders ids. Lua's own comparison follows the locale.
local function sorts_after(id, other)
    local at = 1
    while id:byte(at) and id:byte(at) == other:byte(at) do at = at + 1 end
    return (id:byte(at) or -1) > (other:byte(at) or -1)
end

-- Inside MULTI the user may lack ZSCORE. The counts then do not add up, and are made once more.
local function is_recounted(index, id, score)
    local set, last_score, last_id = unpack(census[PLACE])
    if WALK[index] ~= set then return WALK[index] < set end
    score = score or tonumber(redis.pcall('ZSCORE', index, id)) or math.huge
    return score < last_score or score == last_score and not sorts_after(id, last_id)
end

-- How the number of a plan's tasks in each phase changes. These are added to their queues once a script.
local function start_counting(plan)
    load_queue(plan.queue)
    plan.counts = {0, 0, 0, 0, 0}
    return plan.counts
end

-- The recount will meet this task, so only the register of queues is to hear of the change.
local function leave_to_recount(plan, phase, step)
    local queue = queues[plan.queue]
    plan.counts[phase], queue.tasks = plan.counts[phase] - step, queue.tasks + step
end

local function add_counts(plan)
    local queue = queues[plan.queue]
    for phase, change in ipairs(plan.counts) do
        queue.tasks = queue.tasks + change
        queue.summary[phase], census[phase] = queue.summary[phase] + change, census[phase] + change
    end
end

-- Writing

local earliest_wake = NEVER -- of the tasks written

local function replace_entry(old, new, added, removed)
    if old then removed[#removed + 1] = old end
    if new then append(added, '0', new) end
end

-- The first write is one that Redis refuses when memory is full, so new tasks are stored whole or not at all.
local function write_tasks()
    local records, erased = {}, {}
    local added = {[PENDING] = {}, [DELIVERED] = {}, [DEAD] = {}, [LEDGER] = {}}
    local removed = {[PENDING] = {}, [DELIVERED] = {}, [DEAD] = {}, [LEDGER] = {}}
    local size, wake, score = 0, nil, nil
    for i = 1, changed_count do
        local task = changed[i]
        local id, index, old_index, entry = task.id, INDEX[task.state], task.old_index, nil
        local plan, phase = task.old_plan, task.old_phase
        if plan then
            local counts = plan.counts or start_counting(plan)
            counts[phase] = counts[phase] - 1
            if census[PLACE] and not is_recounted(old_index, id) then leave_to_recount(plan, phase, -1) end
        end
        if index then
            -- Tasks that are written together often wake together, and printing a number is slow.
            if task.wake ~= wake then wake, score = task.wake, string.format('%d', task.wake) end
            if index ~= DEAD and wake < earliest_wake then earliest_wake = wake end
            plan, phase = task.plan, index == PENDING and SCHEDULED or phase_of(task)
            local counts = plan.counts or start_counting(plan)
            counts[phase] = counts[phase] + 1
            if census[PLACE] and not is_recounted(index, id, wake) then leave_to_recount(plan, phase, 1) end
            records[size + 1], records[size + 2], size = id, encode(task), size + 2
            append(added[index], score, id)
            entry = (task.place or task.ticket) and delivery_entry(task)
        else
            erased[#erased + 1] = id
        end
        if old_index and old_index ~= index then append(removed[old_index], id) end
        if entry ~= task.old_entry then
            replace_entry(task.old_entry, entry, added[LEDGER], removed[LEDGER])
        end
        if task.parked or task.old_parked_entry then
            replace_entry(task.old_parked_entry, parked_entry(task), added[LEDGER], removed[LEDGER])
        end
    end
    for _, plan in pairs(plans) do
        if plan.counts then add_counts(plan) end
    end
    call_with_all('HSET', TASKS, records)
    call_with_all('HDEL', TASKS, erased)
    -- An entry of the ledger may be removed and added again, so there the removals come first.
    for _, index in ipairs(WALK) do
        call_with_all('ZADD', index, added[index])
        call_with_all('ZREM', index, removed[index])
    end
    call_with_all('ZREM', LEDGER, removed[LEDGER])
    call_with_all('ZADD', LEDGER, added[LEDGER])
    write_queues()
end
-- luacheck: pop

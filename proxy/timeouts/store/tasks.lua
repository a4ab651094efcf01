-- How tasks are stored. TASKS holds each as a run of MessagePack values, and its id is in the sorted set of
-- its state, scored by when the dispatcher must next attend to it (DEAD: by deadline). LEDGER, ordered by
-- name, has
--   'w' target pushed ...   for each copy that may still wait in its queue; WATCHED says when to look there
--   'l' ticket              for each task on its way to another slot of a Cluster
--   'r' ...                 receipts, see cluster_push.lua
--
-- A script loads its tasks with one command, changes them in memory, and writes them with one command a key.
-- Besides id, state, deadline, plan and payload, a task has these of its current firing:
--   since    when it became due, if that was after its deadline
--   attempt  the number of its last delivery
--   firing   its serial
--   pushed   the serial of its last delivery
--   place    where that copy was put, until it is known to have left
--   tick     the deadline of the next firing
--   ticket   the serial of a delivery under way in a Cluster
--   reason   why it is dead
--#include "timeouts/store/plan.lua"
--#include "timeouts/store/queues.lua"
-- luacheck: push ignore 211
local INDEX = {pending = PENDING, delivered = DELIVERED, dead = DEAD}
local LEASES = 'l'
local MOST_WORDS = 1000 -- unpack fails near 8,000

local loaded, changed = {}, {}
local earliest_wake = NEVER -- of the tasks written

local function waiting_prefix(target)
    return struct.pack('>c1I4c0', 'w', #target, target)
end

local function ledger_entry(task)
    if task.ticket then return LEASES .. cmsgpack.pack(task.ticket) end
    if not task.place then return nil end
    local plan = task.plan
    plan.waiting_prefix = plan.waiting_prefix or waiting_prefix(plan.target)
    return plan.waiting_prefix .. cmsgpack.pack(task.pushed, task.id, task.place, plan.retry)
end

local function encode(task)
    if not task.firing and not task.since then
        return cmsgpack.pack(task.state, task.deadline, task.plan.packed, task.payload)
    end
    return cmsgpack.pack(task.state, task.deadline, task.plan.packed, task.payload, task.since, task.attempt,
        task.firing, task.pushed, task.place, task.tick, task.ticket, task.reason)
end

-- `index` and `entry` say where the task is filed in Redis, whatever becomes of it in memory.
local function decode(id, record)
    local state, deadline, plan, payload, since, attempt, firing, pushed, place, tick, ticket, reason =
        cmsgpack.unpack(record)
    assert(INDEX[state] and type(deadline) == 'number')
    local task = {
        id = id, state = state, deadline = deadline, plan = plan_of(plan), payload = payload, since = since,
        attempt = attempt, firing = firing, pushed = pushed, place = place, tick = tick, ticket = ticket,
        reason = reason, index = INDEX[state],
    }
    task.entry = ledger_entry(task)
    return task
end

-- Returns a table for each id, the same for the same id. It has no state if there is no such task, or its
-- record is damaged.
local function load_tasks(ids)
    local tasks = {}
    for first = 1, #ids, MOST_WORDS do
        local records = call('HMGET', TASKS, unpack(ids, first, math.min(first + MOST_WORDS - 1, #ids)))
        for i = first, first + #records - 1 do
            local id, record = ids[i], records[i - first + 1]
            if record and not loaded[id] then
                local readable, task = pcall(decode, id, record)
                loaded[id] = readable and task
            end
            -- The nils make room for a new task's fields.
            loaded[id] = loaded[id] or {id = id, state = nil, deadline = nil, plan = nil, wake = nil}
            tasks[i] = loaded[id]
        end
    end
    return tasks
end

local function save_task(task, wake)
    if not task.wake then changed[#changed + 1] = task end
    task.wake = wake
end

local function erase_task(task)
    count_task(task.plan.queue, -1)
    task.state = nil
    save_task(task, NEVER)
end

local function call_with_all(command, key, words)
    for first = 1, #words, MOST_WORDS do
        call(command, key, unpack(words, first, math.min(first + MOST_WORDS - 1, #words)))
    end
end

local function refile(task, added, removed)
    local index, entry = INDEX[task.state], task.state and ledger_entry(task)
    if task.index and task.index ~= index then append(removed[task.index], task.id) end
    if index then append(added[index], string.format('%d', task.wake), task.id) end
    if task.entry and task.entry ~= entry then append(removed[LEDGER], task.entry) end
    if entry and task.entry ~= entry then append(added[LEDGER], '0', entry) end
    if index ~= DEAD and task.wake < earliest_wake then earliest_wake = task.wake end
end

-- The first write is one that Redis refuses when memory is full, so new tasks are stored whole or not at all.
local function write_tasks()
    local records, erased = {}, {}
    local added = {[PENDING] = {}, [DELIVERED] = {}, [DEAD] = {}, [LEDGER] = {}}
    local removed = {[PENDING] = {}, [DELIVERED] = {}, [DEAD] = {}, [LEDGER] = {}}
    for _, task in ipairs(changed) do
        if task.state then append(records, task.id, encode(task)) else append(erased, task.id) end
        refile(task, added, removed)
    end
    call_with_all('HSET', TASKS, records)
    call_with_all('HDEL', TASKS, erased)
    for key, words in pairs(added) do
        call_with_all('ZADD', key, words)
        call_with_all('ZREM', key, removed[key])
    end
    write_queues()
end

-- Whether the task can still be called off. In a Cluster, one on its way to its queue may have arrived, and
-- if that was all it had to do, it is as good as gone.
local function is_revocable(task)
    return task.state and (not task.ticket or task.plan.retry or task.plan.every)
end

local function forget_firing(task)
    if task.firing then
        task.attempt, task.firing, task.pushed, task.place = nil, nil, nil, nil
        task.tick, task.ticket, task.reason = nil, nil, nil
    end
end

local function make_pending(task, deadline)
    forget_firing(task)
    task.state, task.deadline, task.since = 'pending', deadline, deadline < now and now or nil
    save_task(task, deadline)
end

-- The current firing needs nothing more.
local function finish_firing(task)
    if task.tick then make_pending(task, task.tick) else erase_task(task) end
end
-- luacheck: pop

-- Loading and storing tasks. TASKS holds each one's record, and its id is in the sorted set of its state,
-- scored by its wake: when the dispatcher must next attend to it (DEAD: by deadline).
--
-- A script loads its tasks with one command, changes them in memory, and writes them with one command a key.
--#include "tasks/queues.lua"
--#include "tasks/record.lua"
-- luacheck: push ignore 211
local MOST_WORDS = 1000 -- unpack fails near 8,000

local loaded, changed, changed_count = {}, {}, 0
local earliest_wake = NEVER -- of the tasks written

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
end

local function call_with_all(command, key, words)
    for first = 1, #words, MOST_WORDS do
        call(command, key, unpack(words, first, math.min(first + MOST_WORDS - 1, #words)))
    end
end

-- The first write is one that Redis refuses when memory is full, so new tasks are stored whole or not at all.
local function write_tasks()
    local records, erased = {}, {}
    local added = {[PENDING] = {}, [DELIVERED] = {}, [DEAD] = {}, [LEDGER] = {}}
    local removed = {[PENDING] = {}, [DELIVERED] = {}, [DEAD] = {}, [LEDGER] = {}}
    local wake, score
    for i = 1, changed_count do
        local task = changed[i]
        local id, index, old_index, entry, old_entry = task.id, INDEX[task.state], task.index, nil, task.entry
        if index then
            -- Tasks that are written together often wake together, and printing a number is slow.
            if task.wake ~= wake then wake, score = task.wake, string.format('%d', task.wake) end
            if index ~= DEAD and wake < earliest_wake then earliest_wake = wake end
            append(records, id, encode(task))
            append(added[index], score, id)
            entry = ledger_entry(task)
        else
            erased[#erased + 1] = id
        end
        if old_index and old_index ~= index then append(removed[old_index], id) end
        if entry ~= old_entry then
            if old_entry then append(removed[LEDGER], old_entry) end
            if entry then append(added[LEDGER], '0', entry) end
        end
    end
    call_with_all('HSET', TASKS, records)
    call_with_all('HDEL', TASKS, erased)
    for key, words in pairs(added) do
        call_with_all('ZADD', key, words)
        call_with_all('ZREM', key, removed[key])
    end
    write_queues()
end
-- luacheck: pop

-- How tasks are stored. TASKS holds each as a MessagePack array of FIELDS, and its id is in the sorted set of
-- its state, scored by when the dispatcher must next attend to it (DEAD: by deadline). LEDGER, ordered by
-- name, has
--   'w' target pushed ...   for each copy that may still wait in its queue; WATCHED says when to look there
--   'l' ticket              for each task on its way to another slot of a Cluster
--   'r' ...                 receipts, see push.lua
--#include "timeouts/queues.lua"
-- luacheck: push ignore 211
local FIELDS = {
    'state', 'target', 'deadline', 'payload', 'raw',
    'owner',   -- the user who set it, unless that was the proxy's own
    'since',   -- when it became due, if that was after its deadline
    'every', 'retry', 'backoff', 'attempts',
    'attempt', -- from here on, all is of the current firing
    'firing',  -- its serial
    'tick',    -- the deadline of the next
    'pushed',  -- the serial of the last delivery
    'place',   -- where that copy was put, until it is known to have left
    'ticket',  -- the serial of a delivery under way in a Cluster
    'reason',  -- why it is dead
}
local INDEX = {pending = PENDING, delivered = DELIVERED, dead = DEAD}
local LEASES = 'l'

-- The earliest time at which something saved by this script needs the dispatcher.
local earliest_wake = NEVER

local function waiting_prefix(target)
    return struct.pack('>c1I4c0', 'w', #target, target)
end

local function ledger_entry(task)
    if task.ticket then return LEASES .. pack_serial(task.ticket) end
    if not task.place then return nil end
    local copy = cmsgpack.pack(task.id, task.place, task.retry)
    return waiting_prefix(task.target) .. pack_serial(task.pushed) .. copy
end

local function encode_task(task)
    local values, last = {}, #FIELDS
    while not task[FIELDS[last]] do last = last - 1 end
    for i = 1, last do values[i] = task[FIELDS[i]] or false end
    return cmsgpack.pack(values)
end

-- A task remembers the index and the ledger entry that it is filed under, for save_task to clear.
local function load_task(id)
    local record = call('HGET', TASKS, id)
    if not record then return nil end
    local readable, values = pcall(cmsgpack.unpack, record)
    if not readable or type(values) ~= 'table' or not INDEX[values[1]] then return nil end
    local task = {id = id, index = INDEX[values[1]]}
    for i = 1, #values do task[FIELDS[i]] = values[i] or nil end
    task.entry = ledger_entry(task)
    return task
end

-- The first write is one that Redis refuses when memory is full, so a new task is stored whole or not at all.
local function save_task(task, wake)
    local index, entry = INDEX[task.state], ledger_entry(task)
    call('HSET', TASKS, task.id, encode_task(task))
    if task.index and task.index ~= index then call('ZREM', task.index, task.id) end
    call('ZADD', index, wake, task.id)
    if task.entry ~= entry then
        if task.entry then call('ZREM', LEDGER, task.entry) end
        if entry then call('ZADD', LEDGER, 0, entry) end
    end
    task.index, task.entry = index, entry
    if index ~= DEAD and wake < earliest_wake then earliest_wake = wake end
end

local function erase_task(task)
    call('HDEL', TASKS, task.id)
    call('ZREM', task.index, task.id)
    if task.entry then call('ZREM', LEDGER, task.entry) end
    count_task(task.target, -1)
end

local function forget_firing(task)
    task.since, task.attempt, task.firing, task.tick = nil, nil, nil, nil
    task.pushed, task.place, task.ticket, task.reason = nil, nil, nil, nil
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

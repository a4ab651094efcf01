-- The first step of a dispatch: finds what is due in a partition, and sorts it into an errand for each queue:
--   target  the queue
--   tasks   to deliver there, soonest first
--   copies  delivered earlier, oldest first, of which we ask whether they still wait there
--#include "timeouts/dispatch/settle.lua"
local CLAIM_COUNT, CLAIM_STEP, CLAIM_BYTES = 100, 10, 1024 * 1024
local WATCH_QUEUES, WATCH_COPIES = 8, 50

local errands, errand_by_target, claimed_bytes = {}, {}, 0

local function errand_for(target)
    if not errand_by_target[target] then
        errands[#errands + 1] = {target = target, tasks = {}, copies = {}}
        errand_by_target[target] = errands[#errands]
    end
    return errand_by_target[target]
end

local function due_in(index, limit)
    return call('ZRANGE', index, '-inf', now, 'BYSCORE', 'LIMIT', 0, limit)
end

local function begin_firing(task)
    local every = task.plan.every
    task.firing = next_serial()
    task.tick = every and task.deadline + (math.floor((now - task.deadline) / every) + 1) * every
end

-- Readies a due task for its next delivery. False if there is none to make.
local function begin_attempt(task)
    if task.tick and task.tick <= now then
        task.deadline, task.since = task.tick, nil
        forget_firing(task)
    elseif task.attempt and task.attempt >= task.plan.attempts then
        give_up(task)
        return false
    end
    if not task.firing then begin_firing(task) end
    task.attempt = (task.attempt or 0) + 1
    return true
end

local function claim_task(task, index)
    if task.index ~= index then
        call('ZREM', index, task.id) -- eviction took one key and left the other
    elseif not task.firing and task.deadline > now then
        save_task(task, task.deadline) -- a SET failed between writing the record and filing it
    elseif task.ticket or begin_attempt(task) then
        table.insert(errand_for(task.plan.target).tasks, task)
        claimed_bytes = claimed_bytes + #task.id + #task.plan.packed + #(task.payload or '')
    end
end

-- Payloads may be large, so tasks are loaded a few at a time.
local function claim_tasks(index)
    local ids = due_in(index, CLAIM_COUNT)
    for first = 1, #ids, CLAIM_STEP do
        local tasks = load_tasks({unpack(ids, first, first + CLAIM_STEP - 1)})
        for _, task in ipairs(tasks) do claim_task(task, index) end
        if claimed_bytes > CLAIM_BYTES then return end
    end
end

local function claim_copies(target)
    local prefix, retry = waiting_prefix(target), NEVER
    for i, entry in ipairs(ledger_entries(prefix, WATCH_COPIES)) do
        local pushed, id, place, its_retry = entry_values(entry, prefix)
        errand_for(target).copies[i] = {id = id, pushed = pushed, place = place, entry = entry}
        retry = math.min(retry, its_retry)
    end
    if retry == NEVER then return call('ZREM', WATCHED, target) end
    call('ZADD', WATCHED, next_look(retry), target)
end

local function claim()
    lift_memory_check(QUEUES)
    claim_tasks(DELIVERED)
    claim_tasks(PENDING)
    for _, target in ipairs(due_in(WATCHED, WATCH_QUEUES)) do claim_copies(target) end
    return errands
end

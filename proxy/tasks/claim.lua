-- The first step of a dispatch: finds what is due in a partition, and makes a delivery for each queue:
--   target  the queue
--   tasks   to push there, soonest first
--   copies  pushed earlier, oldest first, of which we ask whether they still wait there
--
-- ARGV: the partition's slot, the most tasks to claim, the `round` that the last claim returned, and then
-- three words for each calendar that it asked about: the expression, the zone, and the next tick or an error.
--#include "tasks/settle.lua"
local SLOT, CLAIM_COUNT = tonumber(ARGV[1]), tonumber(ARGV[2])
local CLAIM_STEP, CLAIM_BYTES = 10, 1024 * 1024
local POLL_QUEUES, POLL_COPIES = 8, 50

local deliveries, delivery_by_target, claimed_bytes = {}, {}, 0

local function delivery_for(target)
    local delivery = delivery_by_target[target]
    if not delivery then
        delivery = {target = target, tasks = {}, copies = {}}
        deliveries[#deliveries + 1], delivery_by_target[target] = delivery, delivery
    end
    return delivery
end

-- Calendars. Only the proxy has the time zones, so a CRON task that needs its next tick stays due while the
-- proxy is asked. So do the tasks behind it for the same queue, to keep their order.

local answers, questions, asked, held_back = {}, {}, {}, {}
for i = 4, #ARGV, 3 do answers[ARGV[i] .. '\n' .. ARGV[i + 1]] = tonumber(ARGV[i + 2]) or ARGV[i + 2] end

-- Returns nothing if the task has to wait for the proxy's answer.
local function next_tick(task)
    local plan = task.plan
    if plan.every then return next_interval(task) end
    local calendar = plan.cron .. '\n' .. plan.zone
    local tick = answers[calendar]
    if type(tick) == 'string' then error(tick, 0) end
    if tick and (task.guessed or tick > (task.tick or task.deadline)) then return tick end
    if not asked[calendar] then append(questions, plan.cron, plan.zone) end
    asked[calendar], held_back[plan.target] = true, true
end

-- Tasks

local function give_up(task)
    local deliveries_made = task.attempt .. (task.attempt == 1 and ' delivery' or ' deliveries')
    fail_firing(task, 'not acknowledged after ' .. deliveries_made)
end

local function end_firing_by_tick(task)
    local reason = 'the next tick came before the firing was acknowledged'
    if task.stage ~= BACKING_OFF then note_failure(task, reason) end
    count_failed_tick(task, reason)
    task.deadline, task.since = task.tick, nil
    forget_firing(task)
end

-- For a repeating task whose tick has come, or was only guessed. False if that leaves no attempt to make now.
local function pass_tick(task, following)
    if task.guessed and not task.tick then return make_pending(task, following) end
    if task.firing and not (task.plan.no_overlap or task.guessed) then end_firing_by_tick(task) end
    task.tick, task.guessed = following, nil
    if not task.firing or (task.retry_at and task.retry_at <= now) then return true end
    await_attempt(task, task.retry_at)
end

-- The worker's time is up. Under a lease the retry delay only starts now; then this returns true.
local function take_silence(task)
    local pauses = task.stage == LEASED and task.attempt < task.plan.attempts
    note_failure(task, task.stage == LEASED and 'the worker fell silent, and its lease ran out' or
        'the worker fell silent')
    task.stage = BACKING_OFF
    if pauses then back_off(task) end
    return pauses
end

-- Readies a due task for its next delivery. False if there is none to make.
local function begin_attempt(task)
    local plan, following = task.plan, nil
    if plan.repeats and (task.guessed or not task.tick or task.tick <= now) then
        following = next_tick(task)
    end
    if held_back[plan.target] or (following and not pass_tick(task, following)) then return false end
    if task.firing and task.stage ~= BACKING_OFF and take_silence(task) then return false end
    if plan.retry and task.attempt and task.attempt >= plan.attempts then return give_up(task) end
    task.attempt = (task.attempt or 0) + 1
    return true
end

local function deliver(task)
    if not (task.ticket or isolate(begin_attempt, task)) then return end
    local tasks = (delivery_by_target[task.plan.target] or delivery_for(task.plan.target)).tasks
    tasks[#tasks + 1] = task
end

-- A due task of a paused queue is parked: filed behind all others, where no claim meets it again, and entered
-- in the ledger for RESUME. So is one that would overtake those which are still being taken from there.
local function park_if_held(task)
    local queue = queues[task.plan.queue] or load_queue(task.plan.queue)
    if task.ticket or (queue.summary[PAUSED] == 0 and not queue.resuming) then return false end
    save_task(task, NEVER + task.deadline)
    task.parked = true
    return true
end

local function claim_due(task, index)
    if task.damaged then
        bury_damaged(task, index)
    elseif task.old_index ~= index then
        call('ZREM', index, task.id) -- eviction took one key and left the other
    elseif not task.firing and not task.guessed and task.deadline > now then
        save_task(task, task.deadline) -- a SET failed between writing the record and filing it
    elseif not park_if_held(task) then
        deliver(task)
    end
end

-- Payloads may be large, so tasks are loaded a few at a time.
local function claim_each(ids, claim_one, context)
    for first = 1, #ids, CLAIM_STEP do
        local tasks = load_tasks(ids, first, math.min(first + CLAIM_STEP - 1, #ids))
        for i = 1, #tasks do
            local task = tasks[i]
            claim_one(task, context)
            local plan_bytes = task.plan and #task.plan.packed or 0
            claimed_bytes = claimed_bytes + #task.id + #(task.payload or '') + plan_bytes
        end
        if claimed_bytes > CLAIM_BYTES then return end
    end
end

local function claim_index(index)
    claim_each(call('ZRANGE', index, '-inf', now, 'BYSCORE', 'LIMIT', 0, CLAIM_COUNT), claim_due, index)
end

-- `entries` holds the ledger's entry for each id. An entry that no task answers to is dropped.
local function claim_parked(task, entries)
    if task.old_parked_entry ~= entries[task.id] then return call('ZREM', LEDGER, entries[task.id]) end
    task.since = now -- the pause is not the dispatcher's lateness
    deliver(task)
end

local function resume(target)
    local queue = load_queue(queue_of(target))
    local prefix, ids, entries = ledger_prefix(PARKED_TASK, queue.name), {}, {}
    for _, entry in ipairs(queue.summary[PAUSED] == 0 and ledger_entries(prefix, CLAIM_COUNT) or {}) do
        local readable, _, id = pcall(entry_values, entry, prefix)
        if readable and type(id) == 'string' and not entries[id] then
            ids[#ids + 1], entries[id] = id, entry
        else
            call('ZREM', LEDGER, entry)
        end
    end
    if #ids == 0 then return call('ZREM', WATCHED, target) end
    claim_each(ids, claim_parked, entries)
    queue.resuming, extra_polls[target] = #ids == CLAIM_COUNT or claimed_bytes > CLAIM_BYTES, now
end

-- Queue polls; see rounds.lua.

-- When the last round began, the longest interval that it covers, and if it is unfinished the rank to go on
-- at.
local round_began, round_covers, round_rank = cmsgpack.unpack(ARGV[3])
round_began = math.min(round_began or 0, now)

local function read_copy(entry, prefix)
    local pushed, id, place, retry = entry_values(entry, prefix)
    assert(pushed > 0 and type(id) == 'string' and retry > 0)
    return {id = id, pushed = pushed, place = place, entry = entry}, retry
end

-- Returns whether the queue is still watched.
local function claim_copies(target)
    local prefix, copies, shortest = ledger_prefix(WAITING_COPY, target), {}, NEVER
    local entries = ledger_entries(prefix, POLL_COPIES)
    if #entries == 0 then
        call('ZREM', WATCHED, target)
        return false
    end
    for _, entry in ipairs(entries) do
        local readable, copy, retry = pcall(read_copy, entry, prefix)
        if readable then
            copies[#copies + 1], shortest = copy, math.min(shortest, retry)
        else
            call('ZREM', LEDGER, entry)
        end
    end
    delivery_for(target).copies = copies
    call('ZADD', WATCHED, interval_for(shortest), target)
    return true
end

local function begin_round_if_due()
    local interval = least_interval(WATCHED)
    if next_multiple(round_began, interval, SLOT) > now then return end
    while interval < LONGEST_INTERVAL and next_multiple(round_began, interval * 2, SLOT) <= now do
        interval = interval * 2
    end
    round_began, round_covers, round_rank = now, interval, 0
end

local function continue_round()
    local page = call('ZRANGE', WATCHED, round_rank, round_rank + POLL_QUEUES, 'WITHSCORES')
    for i = 1, 2 * POLL_QUEUES + 1, 2 do
        if not page[i] or tonumber(page[i + 1]) > round_covers then
            round_rank = nil
            return
        end
        if i < 2 * POLL_QUEUES and claim_copies(page[i]) then round_rank = round_rank + 1 end
    end
end

local function claim()
    lift_memory_check(QUEUES)
    local extra = call('ZRANGE', WATCHED, FIRST_TIME, now, 'BYSCORE', 'LIMIT', 0, POLL_QUEUES)
    for _, target in ipairs(extra) do
        if target:sub(1, 1) == PARKED_TASK then resume(target) else claim_copies(target) end
    end
    claim_index(DELIVERED)
    claim_index(PENDING)
    if not round_rank then begin_round_if_due() end
    if round_rank then continue_round() end
    return deliveries
end

-- Writes what was gathered, and returns the reply that `claimed` in dispatcher.c reads.
local function report_claim(addressed)
    write_dispatch()
    local wake = round_rank and now or next_wake(PENDING, DELIVERED, WATCHED, SLOT, round_began)
    local _, finished_us = read_clock()
    local round = cmsgpack.pack(round_began, round_covers, round_rank)
    return {report(wake, finished_us), addressed, round, questions, now, finished_us - now_us}
end

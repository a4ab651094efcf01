-- What is done to a partition or a queue as a whole. ARGV[1] names the function.
--#include "tasks/store.lua"
--#include "tasks/census.lua"
local RECOUNT_TASKS, RECOUNT_STEP, RECOUNT_BYTES = 200, 10, 1024 * 1024
-- Between two recounts, for each task: a cause that lasts must not keep Redis busy.
local REST_A_TASK_MS = 0.2

local FUNCTIONS = {}

-- Takes any TTL off the partition's keys, and returns how many had one.
function FUNCTIONS.persist()
    local removed = 0
    for _, key in ipairs(KEYS) do removed = removed + call('PERSIST', key) end
    return removed
end

-- Enters the last key in the register of queues, if it exists. For a Cluster, where TIMEOUT SET cannot.
function FUNCTIONS.reserve()
    load_queue(KEYS[#KEYS]).delivered = true
    write_queues()
    return 0
end

-- Returns 1 if tasks are parked, which the dispatcher is then to deliver.
function FUNCTIONS.pause(name, paused)
    lift_memory_check(QUEUES)
    load_queue(name).summary[PAUSED] = tonumber(paused)
    write_queues()
    if paused == '1' or not ledger_entries(ledger_prefix(PARKED_TASK, name), 1)[1] then return 0 end
    call('ZADD', WATCHED, now, PARKED_TASK .. name)
    return 1
end

-- The rank of the first task behind a recount's place, whose own task may have gone.
local function rank_after(index, score, id)
    local exact = string.format('%d', score)
    local low, high = call('ZCOUNT', index, '-inf', '(' .. exact), call('ZCOUNT', index, '-inf', exact)
    while low < high do
        local middle = math.floor((low + high) / 2)
        local found = call('ZRANGE', index, middle, middle)[1]
        if sorts_after(found, id) then high = middle else low = middle + 1 end
    end
    return low
end

-- An id without a readable record counts only in the census, which has to agree with the sorted set.
local function count_found(task, set)
    local is_filed = task.old_index == WALK[set]
    local phase = is_filed and task.old_phase or ({SCHEDULED, RUNNING, BURIED})[set]
    census[phase] = census[phase] + 1
    if not is_filed then return 0 end
    local summary = load_queue(task.plan.queue).summary
    summary[phase] = summary[phase] + 1
    return #task.id + #(task.payload or '')
end

local function recount_some()
    local set, score, id = unpack(census[PLACE])
    local first = rank_after(WALK[set], score, id)
    local found, bytes = call('ZRANGE', WALK[set], first, first + RECOUNT_TASKS - 1), 0
    for from = 1, #found, RECOUNT_STEP do
        for _, task in ipairs(load_tasks(found, from, math.min(from + RECOUNT_STEP - 1, #found))) do
            bytes, id = bytes + count_found(task, set), task.id
        end
        if bytes > RECOUNT_BYTES then break end
    end
    if #found == RECOUNT_TASKS or bytes > RECOUNT_BYTES then
        return {set, tonumber(call('ZSCORE', WALK[set], id)), id}
    end
    return WALK[set + 1] and {set + 1, -1, ''}
end

-- Takes a step in counting the partition's tasks anew, if they need it. The place is stored, so any proxy can
-- take the next. Returns the milliseconds until that, or -1.
function FUNCTIONS.recount()
    if counts_add_up(load_census(), PENDING, DELIVERED, DEAD) then return -1 end
    if not census[PLACE] then
        local rest = call('HLEN', TASKS) * REST_A_TASK_MS
        local wait = census[RECOUNTED_AT] + rest - now
        if wait > 0 and wait <= rest then return math.ceil(wait) end
        census = {0, 0, 0, 0, 0, math.max(now_us, census[EPOCH] + 1), 0, {1, -1, ''}}
    end
    lift_memory_check(QUEUES)
    census[PLACE], census[RECOUNTED_AT] = recount_some(), now
    write_queues()
    return census[PLACE] and 2 or -1
end

return FUNCTIONS[ARGV[1]](unpack(ARGV, 2))

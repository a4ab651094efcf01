-- The second step of a dispatch, where the queue is: pushing tasks.
--#include "tasks/queues.lua"

-- This write changes nothing. As the script's first, it shows whether memory is full. Any other refusal would
-- come again when a push is recorded, and have the push repeated, so it ends the script now.
local trial = redis.pcall('ZADD', WATCHED, 'XX', 0, '')
local MEMORY_FULL = type(trial) == 'table' and trial.err:sub(1, 3) == 'OOM'
if type(trial) == 'table' and not MEMORY_FULL then error(trial) end
if not redis.acl_check_cmd('HSET', TASKS, '', '') then error({err = 'NOPERM the proxy lacks +hset'}) end

-- Lua would print these numbers with 14 digits. Tasks come in the order of their deadlines, and many share
-- one.
local last_deadline, last_ttl
local function ttl_of(task)
    if task.deadline ~= last_deadline then
        last_ttl = string.format('%d.%03d', math.floor(task.deadline / 1000), task.deadline % 1000)
        last_deadline = task.deadline
    end
    return last_ttl
end

-- queue_poll.lua knows a copy by the way this ends. Each string that Lua makes costs time, so there are few.
local to_json = cjson.encode
local function element_of(task, pushed)
    local plan, payload = task.plan, task.payload
    if plan.raw then return assert(payload, 'it is RAW and has no payload') end
    local id, ttl = to_json(task.id), ttl_of(task)
    local payload_name, payload_text = payload and ',"payload":' or '', payload and to_json(payload) or ''
    if not plan.retry then
        return '{"id":' .. id .. ',"ttl":' .. ttl .. payload_name .. payload_text .. '}'
    end
    local serial, attempt = string.format('%d', pushed), task.attempt == 1 and '1' or task.attempt
    local firing = task.firing == pushed and serial or string.format('%d', task.firing)
    return '{"id":' .. id .. ',"ttl":' .. ttl .. payload_name .. payload_text ..
        ',"token":"' .. firing .. '-' .. serial .. '","attempt":' .. attempt .. '}'
end

local function fields_of(task, pushed)
    local fields = {'id', task.id, 'ttl', ttl_of(task)}
    if task.payload then append(fields, 'payload', task.payload) end
    if task.plan.retry then
        append(fields, 'token', token_of(task, pushed))
        append(fields, 'attempt', task.attempt)
    end
    return fields
end

local function add_to_stream(target, copies, outcomes)
    for i, outcome in ipairs(outcomes) do
        local place = redis.pcall('XADD', queue_of(target), '*', unpack(copies[i]))
        if type(place) == 'table' then outcome.failure = place.err else outcome.place = place end
    end
end

-- For the age of the oldest element, where that element does not tell it.
local function note_lengths(summary, before, length)
    if before == 0 then summary[FILLED_AT] = now end
    if before == 0 or before < summary[LENGTH] or summary[MOVED_AT] == 0 then summary[MOVED_AT] = now end
    summary[LENGTH] = length
end

local function push_to_list(target, copies, outcomes, summary)
    local length = redis.pcall(pushes_right(target) and 'RPUSH' or 'LPUSH', queue_of(target), unpack(copies))
    local failure, count = type(length) == 'table' and length.err, #outcomes
    for i = 1, count do
        if failure then outcomes[i].failure = failure else outcomes[i].place = length - count + i end
    end
    if not failure then note_lengths(summary, length - count, length) end
end

-- Returns {pushed, place}, {failure}, {postponed} or {paused} for each task. Scripts do not roll back, so
-- neither a queue that refuses nor a task that throws may end the script.
local function push(target, tasks)
    local stream, outcomes, copies, sent = is_stream(target), {}, {}, {}
    local queue = tasks[1] and load_queue(queue_of(target))
    for i = 1, #tasks do
        local task, pushed = tasks[i], next_serial()
        task.firing = task.firing or pushed
        local made, copy = pcall(stream and fields_of or element_of, task, pushed)
        if not made then
            outcomes[i] = {failure = 'lcnproxy could not process this task: ' .. tostring(copy)}
        elseif queue.summary[PAUSED] == 1 then
            outcomes[i] = {paused = true} -- in a Cluster, since the claim
        elseif MEMORY_FULL and task.plan.repeats and task.attempt == 1 then
            -- Other tasks push a bounded number of copies, but a repeating one would go on for ever.
            outcomes[i] = {postponed = true}
        else
            outcomes[i] = {pushed = pushed, place = nil}
            copies[#copies + 1], sent[#sent + 1] = copy, outcomes[i]
        end
    end
    if #sent == 0 then return outcomes end
    local send = stream and add_to_stream or push_to_list
    send(target, copies, sent, queue.summary)
    if not sent[1].failure then queue.delivered, queue.summary[KIND] = true, target:sub(1, 1) end
    return outcomes
end

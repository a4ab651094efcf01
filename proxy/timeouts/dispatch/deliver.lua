-- The second step of a dispatch, where the queue is: pushing tasks.
--#include "timeouts/store/queues.lua"

-- Lua would print these numbers with 14 digits.
local function ttl_of(task)
    return string.format('%d.%03d', math.floor(task.deadline / 1000), task.deadline % 1000)
end

local function token_of(task, pushed)
    return string.format('%d-%d', task.firing, pushed)
end

-- watch.lua knows a copy by the way this ends.
local function element_of(task, pushed)
    if task.plan.raw then return task.payload end
    local payload = task.payload and ',"payload":' .. cjson.encode(task.payload) or ''
    local retry = task.plan.retry and
        string.format(',"token":"%s","attempt":%d', token_of(task, pushed), task.attempt) or ''
    return '{"id":' .. cjson.encode(task.id) .. ',"ttl":' .. ttl_of(task) .. payload .. retry .. '}'
end

local function fields_of(task, pushed)
    local fields = {'id', task.id, 'ttl', ttl_of(task)}
    if task.payload then append(fields, 'payload', task.payload) end
    if task.plan.retry then
        append(fields, 'token', token_of(task, pushed))
        append(fields, 'attempt', task.attempt)
    end
    return unpack(fields)
end

local function add_to_stream(stream, tasks)
    local outcomes = {}
    for i, task in ipairs(tasks) do
        local pushed = next_serial()
        local place = redis.pcall('XADD', stream, '*', fields_of(task, pushed))
        outcomes[i] = type(place) == 'table' and {failure = place.err} or {pushed = pushed, place = place}
    end
    return outcomes
end

local function push_to_list(list, tasks)
    local outcomes, elements = {}, {}
    for i, task in ipairs(tasks) do
        outcomes[i] = {pushed = next_serial(), place = nil}
        elements[i] = element_of(task, outcomes[i].pushed)
    end
    local length = redis.pcall('LPUSH', list, unpack(elements))
    for i, outcome in ipairs(outcomes) do
        if type(length) == 'table' then
            outcome.failure = length.err
        else
            outcome.place = length - #tasks + i
        end
    end
    return outcomes
end

-- Returns {pushed, place} or {failure} for each task. Scripts do not roll back, so a queue that refuses must
-- not end the script.
local function deliver(target, tasks)
    if #tasks == 0 then return {} end
    local outcomes = (is_stream(target) and add_to_stream or push_to_list)(queue_of(target), tasks)
    if not outcomes[1].failure then note_delivery(queue_of(target)) end
    return outcomes
end

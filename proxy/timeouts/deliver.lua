-- The second step of a dispatch, where the queue is: pushing a task. Its outcome is {pushed, place} or
-- {failure}.
--#include "timeouts/queues.lua"

-- Lua would print these numbers with 14 digits.
local function ttl_of(task)
    return string.format('%d.%03d', math.floor(task.deadline / 1000), task.deadline % 1000)
end

local function token_of(task, pushed)
    return string.format('%d-%d', task.firing, pushed)
end

-- watch.lua knows a copy by the way this ends.
local function element_of(task, pushed)
    if task.raw then return task.payload end
    return '{"id":' .. cjson.encode(task.id) .. ',"ttl":' .. ttl_of(task) ..
        (task.payload and ',"payload":' .. cjson.encode(task.payload) or '') ..
        (task.retry and ',"token":"' .. token_of(task, pushed) .. '","attempt":' .. task.attempt or '') .. '}'
end

local function fields_of(task, pushed)
    local fields = {'id', task.id, 'ttl', ttl_of(task)}
    local function add(name, value)
        fields[#fields + 1] = name
        fields[#fields + 1] = value
    end
    if task.payload then add('payload', task.payload) end
    if task.retry then
        add('token', token_of(task, pushed))
        add('attempt', task.attempt)
    end
    return unpack(fields)
end

-- Scripts do not roll back, so a queue that refuses must not end the script.
local function deliver(task)
    local queue, pushed = queue_of(task.target), next_serial()
    local place = is_stream(task.target) and redis.pcall('XADD', queue, '*', fields_of(task, pushed))
        or redis.pcall('LPUSH', queue, element_of(task, pushed))
    if type(place) == 'table' then return {failure = place.err} end
    note_delivery(queue)
    return {pushed = pushed, place = place}
end

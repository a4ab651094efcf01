-- The part of TIMEOUT POP that happens where the list is. The last two keys are the stamps and the list.
-- ARGV: the function, whether the list is to be stamped, and the function's own arguments.
--#include "upstream/prelude.lua"
local list_stamps, list = KEYS[#KEYS - 1], KEYS[#KEYS]

-- A worker that keeps up mostly finds the list empty, so that is answered before any function is made.
local length = redis.pcall('LLEN', list)
if type(length) == 'table' then return length end
if length == 0 and ARGV[1] == 'pop' then return {{}, 0, {}} end
--#include "tasks/change.lua"
--#include "stamp/one_key.lua"

-- Elements may be large, so they are read in pieces that start small.
local MOST_BYTES, LARGEST_PIECE = 1024 * 1024, 32
local MOST_DROPPED, SMALLEST_BATCH = 100, 20

local function pops_left()
    return load_queue(list).summary[KIND] == 'r'
end

local function restamp()
    lift_memory_check(QUEUES)
    restamp_key(list_stamps, list, ARGV[2] == '1', now, now_us)
end

-- Calls read(how many it has so far, how many more) until there are `count` elements, or enough bytes.
local bytes = 0
local function gather(count, read)
    local elements, piece = {}, 1
    while #elements < count and bytes < MOST_BYTES do
        for _, element in ipairs(read(#elements, math.min(piece, count - #elements))) do
            elements[#elements + 1], bytes = element, bytes + #element
        end
        piece = math.min(piece * 8, LARGEST_PIECE)
    end
    return elements
end

local function read_ahead(skipped, count)
    if pops_left() then return call('LRANGE', list, skipped, skipped + count - 1) end
    local elements, reversed = call('LRANGE', list, -skipped - count, -skipped - 1), {}
    for i = #elements, 1, -1 do reversed[#reversed + 1] = elements[i] end
    return reversed
end

-- The id and the two serials of a copy with RETRY, which is known as in read_copy of pop.c; or nothing.
local function read_copy(element)
    local firing, pushed = element:match(',"token":"(%d+)%-(%d+)","attempt":%d+}$', -80)
    if not firing then return end
    local id = element:match('^{"id":"([^"\\]*)"')
    if not id and element:sub(1, 7) == '{"id":"' then
        local readable, copy = pcall(cjson.decode, element)
        id = readable and copy.id
    end
    local serial = tonumber(pushed)
    if id then return id, firing == pushed and serial or tonumber(firing), serial end
end

local function is_awaited(record, firing, pushed)
    local readable, queue, its_firing, its_pushed = pcall(latest_delivery, record)
    return readable and queue == list and its_firing == firing and its_pushed == pushed
end

-- On one server the tasks are within reach, so the worker's time starts with the pop. That is a write for
-- each task, which a batch without a lease is spared: as after BRPOP, a queue poll then starts the time of
-- the few that are not yet acknowledged. Adds the elements that are not stale to `wanted`.
local function take_all(elements, lease, wanted)
    local ids, firings, serials, count = {}, {}, {}, 0
    for i = 1, #elements do
        local id, firing, pushed = read_copy(elements[i])
        if id then
            count = count + 1
            ids[count], firings[i], serials[i] = id, firing, pushed
        end
    end
    local records = not lease and count >= SMALLEST_BATCH and call('HMGET', TASKS, unpack(ids))
    local tasks, at = records or load_tasks(ids), 0
    for i = 1, #elements do
        local firing, is_wanted = firings[i], true
        if firing then
            at = at + 1
            if records then
                is_wanted = is_awaited(records[at], firing, serials[i])
            else
                is_wanted = take(tasks[at], firing, serials[i], list, lease) == 1
            end
        end
        if is_wanted then wanted[#wanted + 1] = elements[i] end
    end
end

-- In a Cluster the proxy has asked the tasks of the next copies, and gives the tokens of the stale ones.
local function drop_next(command, tokens)
    for i, token in ipairs(tokens) do
        local id, firing, pushed = read_copy(i <= length and read_ahead(0, 1)[1] or '')
        if not id or token_of({firing = firing}, pushed) ~= token then return i - 1 end
        call(command, list)
    end
    return #tokens
end

local FUNCTIONS = {}

-- `lease` is 0 for none. Returns the elements popped, how many are left, the next `ahead` of those, how many
-- were dropped, and the news for the dispatcher.
function FUNCTIONS.pop(count, lease, ahead, ...)
    local command = pops_left() and 'LPOP' or 'RPOP'
    if not redis.acl_check_cmd(command, list) then
        return redis.error_reply("NOPERM TIMEOUT POP needs +rpop and +lpop for the proxy's own Redis user")
    end
    restamp()
    local function pop_some(_, more) return call(command, list, more) end
    if CLUSTER then
        local dropped = drop_next(command, {...})
        local popped = gather(math.min(count, length - dropped), pop_some)
        length = length - dropped - #popped
        return {popped, length, gather(math.min(ahead, length), read_ahead), dropped}
    end
    local wanted, left, dropped = {}, length
    repeat
        local elements = gather(math.min(count - #wanted, left), pop_some)
        take_all(elements, lease ~= '0' and tonumber(lease) or nil, wanted)
        left = left - #elements
        dropped = length - left - #wanted
    until left == 0 or #wanted == tonumber(count) or bytes >= MOST_BYTES or dropped >= MOST_DROPPED
    write_tasks()
    return {wanted, left, {}, dropped, news(earliest_wake, now_us)}
end

-- Returns elements to the end that they were popped from; the first is to come out first again.
function FUNCTIONS.put_back(...)
    local elements, command = {...}, pops_left() and 'LPUSH' or 'RPUSH'
    restamp()
    for i = #elements, 1, -1 do call(command, list, elements[i]) end
    return 0
end

return FUNCTIONS[ARGV[1]](unpack(ARGV, 3))

-- The part of TIMEOUT POP that happens where the list is. The last two keys are the stamps and the list.
-- ARGV: the function, whether the list is to be stamped, and the function's own arguments.
--#include "stamp/one_key.lua"
--#include "tasks/queues.lua"
-- Elements may be large, so they are read in pieces that start small.
local MOST_BYTES, LARGEST_PIECE = 1024 * 1024, 32
local stamps, list = KEYS[#KEYS - 1], KEYS[#KEYS]

local function pops_left()
    return load_queue(list).summary[KIND] == 'r'
end

local function restamp()
    lift_memory_check(QUEUES)
    restamp_key(stamps, list, ARGV[2] == '1', now, now_us)
end

-- Calls read(how many it has so far, how many more) until there are `count` elements, or enough bytes.
local function gather(count, read)
    local elements, bytes, piece = {}, 0, 1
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

local FUNCTIONS = {}

-- The last arguments are the tokens of copies to drop if they are next in the list, in their order. Returns the
-- elements popped, how many are left, the next `ahead` of those, and how many were dropped.
function FUNCTIONS.pop(count, ahead, ...)
    local length = redis.pcall('LLEN', list)
    if type(length) == 'table' then return length end
    if length == 0 then return {{}, 0, {}} end
    local command = pops_left() and 'LPOP' or 'RPOP'
    if not redis.acl_check_cmd(command, list) then
        return redis.error_reply("NOPERM TIMEOUT POP needs +rpop and +lpop for the proxy's own Redis user")
    end
    restamp()
    local dropped = 0
    for _, token in ipairs({...}) do
        local element = length > 0 and read_ahead(0, 1)[1]
        if not element or element:sub(-80):match('"token":"([%d-]+)","attempt":%d+}$') ~= token then break end
        call(command, list)
        length, dropped = length - 1, dropped + 1
    end
    local popped = gather(math.min(count, length), function(_, more) return call(command, list, more) end)
    length = length - #popped
    return {popped, length, gather(math.min(ahead, length), read_ahead), dropped}
end

-- Returns elements to the end that they were popped from; the first is to come out first again.
function FUNCTIONS.put_back(...)
    local elements, command = {...}, pops_left() and 'LPUSH' or 'RPUSH'
    restamp()
    for i = #elements, 1, -1 do call(command, list, elements[i]) end
    return 0
end

return FUNCTIONS[ARGV[1]](unpack(ARGV, 3))

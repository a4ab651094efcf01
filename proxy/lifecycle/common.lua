-- What the scripts of this folder share.
--#include "stamp/format.lua"
-- luacheck: push ignore 211
local now_ms, now_us = read_clock()

local function is_error(reply)
    return type(reply) == 'table' and reply.err ~= nil
end

local function read_counter(stamps)
    return tonumber(call('HGET', stamps, COUNTER)) or 0
end

-- Only in a Cluster does the name end in a slot's tag.
local function in_cluster(stamps)
    return string.sub(stamps, -1) == '}'
end

-- Whether the hash's slot is here and at rest: asking for a missing key fails in a slot that is migrating.
local function serves(stamps)
    if not in_cluster(stamps) then return true end
    local reply = redis.pcall('EXISTS', stamps .. ':absent')
    if is_error(reply) and string.find(reply.err, 'down') then error(reply) end
    return not is_error(reply)
end

-- Visits the groups that batch_encode wrote from ARGV[at] on. Returns how many keys it had to leave alone.
local function each_group(at, visit)
    local left_alone, offset = 0, 0
    while ARGV[at] do
        local keys, details, count = {}, {}, tonumber(ARGV[at + 3])
        for i = 1, count do
            keys[i], details[i] = ARGV[at + 2 + 2 * i], ARGV[at + 3 + 2 * i]
        end
        if serves(ARGV[at]) then
            visit({stamps = ARGV[at], queues = ARGV[at + 1], unused_ms = tonumber(ARGV[at + 2]),
                   keys = keys, details = details, offset = offset})
        else
            left_alone = left_alone + count
        end
        at, offset = at + 4 + 2 * count, offset + count
    end
    return left_alone
end

-- A stamp lands just before its write, so a young one must stay even when its key is not there.
local function may_drop(stamp)
    local _, written_ms = unpack_stamp(stamp)
    return not written_ms or now_ms - written_ms >= 10000
end

-- Takes one number for keys that are being stamped outside a write.
local function take_number(stamps)
    return take_numbers(stamps, 1, in_cluster(stamps) and now_us or nil)
end
-- luacheck: pop

-- The part of format.lua that stamping itself needs. It stands apart because EVAL hashes a script's whole
-- text on every call. A stamp is 13 bytes, big-endian: 7 of LCN and 6 of Unix milliseconds.
-- The counter is a field of the same hash, so that numbers and stamps are lost or restored together.
-- luacheck: push ignore 211
local OWN_PREFIX = '__lcnproxy:'
local COUNTER = '__lcnproxy:counter'
local STAMP_SIZE = 13
local MOST_KEYS = 2000 -- in one command: Lua cannot unpack much more than four times this

local function pack_stamp(lcn, written_ms)
    return struct.pack('>I7I6', lcn, written_ms)
end

-- Returns the LCN and the time, or nothing for a missing or damaged stamp.
local function unpack_stamp(stamp)
    if stamp and #stamp == STAMP_SIZE then
        local lcn, written_ms = struct.unpack('>I7I6', stamp)
        return lcn, written_ms
    end
end

-- Redis's clock in Unix milliseconds and microseconds.
local function read_clock()
    local time = redis.call('TIME')
    return time[1] * 1000 + math.floor(time[2] / 1000), time[1] * 1000000 + time[2]
end

-- Only in a Cluster does the name end in a slot's tag.
local function in_cluster(stamps)
    return string.sub(stamps, -1) == '}'
end

-- In a Cluster: the first of `count` new numbers, and the counter that the caller must then store.
local function plan_numbers(stamps, count, now_us)
    local first = math.max((redis.call('HGET', stamps, COUNTER) or 0) + 1, now_us)
    return first, string.format('%.0f', first + count - 1)
end

-- Takes `count` numbers and returns the first. `now_us` is given only in a Cluster.
local function take_numbers(stamps, count, now_us)
    if not now_us then return redis.call('HINCRBY', stamps, COUNTER, count) - count + 1 end
    local first, counter = plan_numbers(stamps, count, now_us)
    redis.call('HSET', stamps, COUNTER, counter)
    return first
end

-- With memory full, Redis refuses a script's writes only until it has made one, even one that does nothing.
local function lift_memory_check(stamps)
    redis.call('HDEL', stamps, OWN_PREFIX)
end
-- luacheck: pop

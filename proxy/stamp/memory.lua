-- The one check for room, for every script that adds to Redis; see memory.h. `memory` is always the argument
-- that stamp_memory_add_term wrote.
--#include "stamp/buckets.lua"
--#include "stamp/memory.h"
-- luacheck: push ignore 211
local memory_seen

-- Redis is asked once a script. Where that is forbidden, the proxy's estimate stands in.
local function read_memory(memory)
    if memory_seen then return memory_seen end
    local used, most, reserved = string.match(memory, '^(%S+) (%S+) (%S+)$')
    local info = redis.pcall('INFO', 'memory')
    if type(info) == 'string' then
        local function field(name)
            local _, at = string.find(info, '\n' .. name .. ':', 1, true)
            return at and string.match(info, '^%d+', at + 1) or 0
        end
        used, most = field('used_memory') - field('mem_not_counted_for_evict'), field('maxmemory')
    end
    memory_seen = {used = tonumber(used), most = tonumber(most), reserved = tonumber(reserved)}
    return memory_seen
end

-- How many bytes may be added before Redis is that full. What stamps took in this script is allowed for.
local function spare_bytes(memory, percent)
    local seen = read_memory(memory)
    return seen.most > 0 and seen.most * percent / 100 - seen.used or math.huge
end

-- From 7.4 on, Redis counts a script's garbage as used memory, for which a small and nearly full one has no
-- room. Call this last, with nothing large in any local.
local function collect_garbage(memory)
    if read_memory(memory).most > 2 ^ 26 or spare_bytes(memory, ROOM_SHORT_PERCENT) > 0 then return end
    for _ = 1, #ARGV do table.remove(ARGV) end
    collectgarbage()
end

-- spare_bytes, for a pass that ends if there are fewer than it needs. Garbage must not be what ends it.
local function spare_bytes_for(needed, memory, percent)
    if spare_bytes(memory, percent) < needed then
        collectgarbage()
        memory_seen = nil
    end
    return spare_bytes(memory, percent)
end

-- Whether stamps or last uses of that size may be added. If so, they are counted.
local function take_stamp_room(memory, bytes)
    local seen = read_memory(memory)
    local is_reserved = bytes <= seen.reserved and bytes <= spare_bytes(memory, 100)
    if not is_reserved and bytes > spare_bytes(memory, STAMPS_END_PERCENT) then return false end
    seen.used, seen.reserved = seen.used + bytes, seen.reserved - bytes
    return true
end

-- A hash gets a table of twice the size, all at once, when it has 2^n fields in Redis or 7 * 2^n in Valkey.
-- Writes that are on their way should not meet that either, so this looks a tenth ahead.
local function table_growth_bytes(fields, adding)
    local reach = (fields + adding) * 1.1
    local _, bits = math.frexp(reach)
    local threshold = reach >= 0.875 * 2 ^ bits and 0.875 * 2 ^ bits or 2 ^ (bits - 1)
    return threshold >= fields - 4 and threshold * TABLE_BYTES_A_FIELD or 0
end

local function loose_bytes(stamps, keys)
    local fields, name_bytes = redis.call('HLEN', stamps), 0
    for i = 1, #keys do name_bytes = name_bytes + #keys[i] end
    return #keys * LOOSE_STAMP_BYTES + name_bytes * 1.25 + table_growth_bytes(fields, #keys) +
        (fields == 0 and NEW_HASH_BYTES or 0)
end

-- `values` holds what pack_stamp made, one for each key. Returns how many had no loose stamp.
local function write_stamps(stamps, keys, values)
    local fields = {}
    for i = 1, #keys do fields[2 * i - 1], fields[2 * i] = keys[i], values[i] end
    return #keys > 0 and redis.call('HSET', stamps, unpack(fields)) or 0
end

-- The later number and the later time. Two keys with one fingerprint share an entry, which must suit both.
local function later_stamp(stamp, other)
    if not other then return stamp end
    local lcn, written_ms = unpack_stamp(stamp)
    local other_lcn, other_ms = unpack_stamp(other)
    return pack_stamp(math.max(lcn, other_lcn), math.max(written_ms, other_ms))
end

-- Renews the stamps that exist, loose or packed, which takes no memory. Returns the keys that have none.
local function renew_in_place(stamps, keys, values)
    local found = redis.call('HMGET', stamps, LAYOUT, unpack(keys))
    local layout, loose, loose_values, others, other_values = parse_layout(stamps, found[1]), {}, {}, {}, {}
    for i = 1, #keys do
        local names, stamps_of_names = others, other_values
        if found[i + 1] then names, stamps_of_names = loose, loose_values end
        names[#names + 1], stamps_of_names[#names + 1] = keys[i], values[i]
    end
    if #loose > 0 then lift_memory_check(stamps) end
    write_stamps(stamps, loose, loose_values)
    if not layout then return others end
    local left_out, fingerprints, fields = {}, locate_keys(layout, others)
    edit_entries(layout, fingerprints, fields, function(i, stamp, used_s)
        if not stamp then left_out[#left_out + 1] = others[i] end
        return stamp and later_stamp(other_values[i], stamp), used_s
    end)
    return left_out
end

-- Stamps the keys, except those that have no stamp if there is no room for one.
-- Returns how many loose stamps are new, and the keys that were left without.
local function renew_stamps(stamps, keys, values, memory)
    if #keys == 0 then return 0, keys end
    local is_unlimited = read_memory(memory).most == 0
    local may_fit = is_unlimited or take_stamp_room(memory, 1)
    if is_unlimited or (may_fit and take_stamp_room(memory, loose_bytes(stamps, keys))) then
        return write_stamps(stamps, keys, values), {}
    end
    return 0, renew_in_place(stamps, keys, values)
end
-- luacheck: pop

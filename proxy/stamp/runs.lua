-- Stamps any batch. ARGV holds runs of writes that share a stamps hash, and then what add_terms in batch.c
-- writes. A run is the hash's name, the number of keys of each write in 4 bytes, and all their keys. A
-- negative number says that those keys are to lose their stamps.
--#include "stamp/memory.lua"
local now_ms, now_us = read_clock()

-- Whether a key that has been written needs another stamp. A check is content with the loose one made for it.
local function wants_stamp(purpose, stamps, key)
    -- A key that cannot be looked at, as when it has just migrated, is taken to exist.
    return redis.pcall('EXISTS', key) ~= 0 and (purpose == 'again' or not redis.pcall('HGET', stamps, key))
end

-- Returns lists of keys that share a hash and a fate, and how many writes take a number. Unless a list's keys
-- are exempt, its `values` say which of those writes each belongs to.
local function read_runs(purpose)
    local lists, writes, at = {}, 0, 1
    while ARGV[at] do
        local stamps, sizes, open = ARGV[at], ARGV[at + 1], {}
        at = at + 2
        for offset = 1, #sizes, 4 do
            local size, write = struct.unpack('<i4', sizes, offset), writes
            local is_exempt = size < 0
            for i = at, at + math.abs(size) - 1 do
                if is_exempt or purpose == 'ahead' or wants_stamp(purpose, stamps, ARGV[i]) then
                    local list = open[is_exempt]
                    if not list or #list == MOST_KEYS then
                        list = {stamps = stamps, values = not is_exempt and {}}
                        open[is_exempt], lists[#lists + 1] = list, list
                    end
                    list[#list + 1] = ARGV[i]
                    if not is_exempt then list.values[#list], writes = write, write + 1 end
                end
            end
            at = at + math.abs(size)
        end
    end
    return lists, writes
end

-- Takes the numbers, and returns the first. As the script's first write, it also finds out whether memory is
-- full. In a Cluster the counter only guards against a clock that steps back, so its slot may be away.
local function number_writes(counter, floor, writes)
    local last = tonumber(redis.pcall('HGET', counter, COUNTER)) or 0
    if in_cluster(counter) then last = math.max(last, floor, now_us - 1) end
    local text = string.format('%d', last + writes)
    local reply = redis.pcall('HSET', counter, COUNTER, text)
    local is_full = type(reply) == 'table' and string.find(reply.err, 'OOM', 1, true)
    if is_full then lift_memory_check(counter) end
    if is_full or (type(reply) == 'table' and not in_cluster(counter)) then
        call('HSET', counter, COUNTER, text)
    end
    return last + 1, is_full
end

-- Returns how many loose stamps are new, and how many keys got none.
local function stamp_list(list, first, is_full, memory)
    local values = list.values
    if not values then return -remove_stamps(list.stamps, list), 0 end
    for i = 1, #list do values[i] = pack_stamp(first + values[i], now_ms) end
    if is_full then return 0, #renew_in_place(list.stamps, list, values) end
    if memory == '' then return write_stamps(list.stamps, list, values), 0 end
    local new, withheld = renew_stamps(list.stamps, list, values, memory)
    return new, #withheld
end

-- How many keys go without a stamp because none has one and there is no room, or nil. Then not even a number
-- is taken: a command's first use costs Redis 24 kB for its latency statistics, which a full one may not
-- have.
local function count_unstampable(lists, memory)
    if memory == '' or take_stamp_room(memory, 1) then return end
    local count = 0
    for _, list in ipairs(lists) do
        if redis.pcall('EXISTS', list.stamps) ~= 0 then return end
        count = count + (list.values and #list or 0)
    end
    return count
end

local MUCH_GARBAGE_KB = 300 -- with the proxy's scripts, which take half of that

-- Returns the fields of enum outcome_field in batch.c, or an error.
local function stamp_runs()
    local memory, floor, counter = table.remove(ARGV), tonumber(table.remove(ARGV)), table.remove(ARGV)
    local lists, writes = read_runs(table.remove(ARGV))
    local unstampable = count_unstampable(lists, memory)
    if unstampable then
        collect_garbage(memory)
        return {0, 0, 0, unstampable, 0}
    end
    local new, withheld, first, is_full, failure = 0, 0, 1, false, nil
    if writes > 0 then first, is_full = number_writes(counter, floor, writes) end
    -- One list that fails must not keep the others from being stamped ahead of their writes.
    for _, list in ipairs(lists) do
        local worked, outcome, left_out = pcall(stamp_list, list, first, is_full, memory)
        if worked then new, withheld = new + outcome, withheld + left_out else failure = outcome end
    end
    if memory ~= '' and collectgarbage('count') > MUCH_GARBAGE_KB then collect_garbage(memory) end
    if failure then return {err = type(failure) == 'table' and failure.err or failure} end
    return {new, first + writes - 1, writes, withheld, is_full and 1 or 0}
end

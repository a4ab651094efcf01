-- Whether new stamps fit into Redis; see room.h. ARGV[1]: '' for no limit, or the bytes that they may take
-- and how many earlier ones did not fit.
--#include "stamp/format.lua"
local room, refused_earlier = string.match(ARGV[1], '^(%S+) (%S+)$')
room, refused_earlier = room and tonumber(room), refused_earlier and tonumber(refused_earlier)
local taken_bytes, refused_keys, refused_bytes, refused_growth = 0, 0, 0, 0

-- All of these err on the high side. A stamp's share of its hash's table is in STAMP_BYTES.
local STAMP_BYTES, NEW_HASH_BYTES, NAME_FACTOR, GROWTH_BYTES_A_STAMP = 96, 160, 1.25, 20

-- A hash gets a table of twice the size, all at once, when it has 2^n fields in Redis or 7 * 2^n in Valkey.
-- The application's next writes should not meet that either, so this looks a tenth ahead.
local function growth_bytes(count, adding)
    local largest = 0
    for _, threshold in ipairs({128, 112}) do
        while threshold <= (count + adding) * 1.1 do
            if threshold >= count - 4 then largest = math.max(largest, threshold) end
            threshold = threshold * 2
        end
    end
    return largest * GROWTH_BYTES_A_STAMP
end

-- Whether stamps may be added for these keys, which have none.
local function take_room(stamps, keys)
    if #keys == 0 then return true end
    local count, name_bytes = count_stamps(stamps), 0
    for i = 1, #keys do name_bytes = name_bytes + #keys[i] end
    local bytes = #keys * STAMP_BYTES + name_bytes * NAME_FACTOR + (count == 0 and NEW_HASH_BYTES or 0)
    -- While the script runs, Redis also holds the names as its arguments.
    local needed = bytes + growth_bytes(count, #keys) + name_bytes
    if refused_earlier + refused_keys > 0 or taken_bytes + needed > room then
        refused_keys, refused_bytes = refused_keys + #keys, refused_bytes + bytes
        refused_growth = math.max(refused_growth, growth_bytes(count, refused_earlier + refused_keys))
        return false
    end
    taken_bytes = taken_bytes + bytes
    return true
end

-- Takes a list of changes, each with its `key` and whether its stamp `is_new`, and returns those that fit.
-- Renewing a stamp takes no memory, and after this call it is let through even if Redis is full.
local function those_that_fit(stamps, changes)
    if not room then return changes end
    lift_memory_check(stamps)
    local new_keys, renewals = {}, {}
    for _, change in ipairs(changes) do
        if change.is_new then new_keys[#new_keys + 1] = change.key else renewals[#renewals + 1] = change end
    end
    return take_room(stamps, new_keys) and changes or renewals
end

local function room_report()
    return {taken_bytes, refused_keys, refused_bytes, refused_growth}
end

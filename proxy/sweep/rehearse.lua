-- Judges keys and changes nothing; see verdict.h.
-- ARGV: 1 to measure the keys, 1 if they are only listed, the largest key that can be archived or -1, groups.
-- Returns the counter or -1, a byte with each key's enum kept_reason, and for each key that would go its
-- type, number and bytes as 8-byte integers.
--#include "upstream/prelude.lua"
--#include "sweep/verdict.lua"
--#include "sweep/key_type.lua"
--#include "sweep/reasons.lua"
--#include "sweep/size.lua"
local measures, only_lists, max_size = ARGV[1] == '1', ARGV[2] == '1', tonumber(ARGV[3])
local counter, kept, facts, size = -1, {}, {}, 0
if only_lists then reasons.queue, reasons.pinned = KEPT_NOT, KEPT_NOT end

-- Returns nil for a key that is too large. Estimates must do once a call has looked through this much.
local exact_bytes_left = 64 * 1024 * 1024
local function bytes_of(key)
    local bytes = measures and estimate_bytes(key) or 0
    if max_size < 0 or not measures then return bytes end
    if exact_bytes_left < 0 then return bytes <= max_size and bytes or nil end
    exact_bytes_left = exact_bytes_left - bytes
    return measure(key, max_size, bytes)
end

local function take(key, stamp)
    local key_type = type_of(key)
    if key_type == TYPE_NONE then return KEPT_GONE end
    local bytes = bytes_of(key)
    if not bytes then return KEPT_TOO_LARGE end
    facts[size + 1], facts[size + 2], facts[size + 3] = key_type, stamp and unpack_stamp(stamp) or 0, bytes
    size = size + 3
    return KEPT_NOT
end

local count = 0
local moving = each_group(4, function(group)
    local keys, offset = group.keys, group.offset
    local verdicts, stamps = verdicts_of(group)
    for i = 1, #keys do
        local reason = reasons[verdicts[i]] or KEPT_DOUBTED
        kept[offset + i] = reason == KEPT_NOT and take(keys[i], stamps[i]) or reason
    end
    count = count + #keys
    if not in_cluster(group.stamps) then counter = read_counter(group.stamps) end
end)
for i = 1, count + moving do kept[i] = kept[i] or KEPT_MOVING end
return {counter, string.char(unpack(kept, 1, count + moving)),
    struct.pack('<' .. string.rep('i8', size), unpack(facts))}

-- One step through the stamps; see scan_step.h. This is where a pass spends its time.
-- KEYS: nothing, or the one hash if its slot is unsettled, so that its keys may be on another node.
-- ARGV: what add_terms in scan_step.c writes, then the hashes. Returns the fields of enum scan_step_field.
--#include "upstream/prelude.lua"
--#include "pass/limits.lua"
--#include "pass/scan_step.h"
local is_within = judge_by(ARGV[1])
local count, presence, wants_numbers = tonumber(ARGV[2]), tonumber(ARGV[3]), ARGV[4] == '1'
local cursor = ARGV[5]
local FIRST_HASH = 6

local checked, damaged, name_bytes = 0, 0, 0
local found, numbers, gone = {}, {}, {}
local number_of = {}

-- Returns the keys of a page that are within the limits, and those others that are to be asked after.
local function judge(keys, stamps)
    local within, within_count, others, other_count = {}, 0, {}, 0
    for i = 1, #keys do
        local key, lcn, written_ms = keys[i], unpack_stamp(stamps[i])
        name_bytes = name_bytes + #key
        if not lcn then damaged = damaged + 1 end
        if is_within(key, lcn, written_ms, true) then
            within_count = within_count + 1
            within[within_count] = key
            if wants_numbers then number_of[key] = lcn end
        elseif presence == PRESENCE_OF_ALL then
            other_count = other_count + 1
            others[other_count] = key
        end
    end
    checked = checked + #keys
    return within, others
end

local function take_in(keys, stamps)
    local within, others = judge(keys, stamps)
    local missing = presence == PRESENCE_OF_NONE and {} or missing_among(within)
    local found_count = #found
    for i = 1, #within do
        local key = within[i]
        if not missing[key] then
            found_count = found_count + 1
            found[found_count], numbers[found_count] = key, number_of[key]
        end
    end
    for key in pairs(missing) do gone[#gone + 1] = key end
    for key in pairs(missing_among(others)) do gone[#gone + 1] = key end
end

-- A name may take megabytes, so pages start small and grow only while the names stay short.
local hashes_done, unsettled, page_size = 0, 0, 2
repeat
    local hash = ARGV[FIRST_HASH + hashes_done]
    local next_cursor, keys, stamps = scan_stamps(hash, cursor, math.min(page_size, count - checked))
    if not KEYS[1] and (not next_cursor or #keys > 0) and not serves(hash) then
        unsettled = 1
        break
    end
    if not next_cursor then return keys end
    cursor, page_size = next_cursor, 2 + 3 * (checked + #keys)
    take_in(keys, stamps)
    if cursor == '0' then hashes_done = hashes_done + 1 end
    local has_enough = checked >= count or (name_bytes >= STEP_NAME_BYTES and not KEYS[1])
until has_enough or not ARGV[FIRST_HASH + hashes_done]

local counter = in_cluster(ARGV[FIRST_HASH]) and 0 or read_counter(ARGV[FIRST_HASH])
return {hashes_done, cursor, unsettled, checked, damaged, counter, found, numbers, gone}

-- One step through the stamps; see look.h. This is where a pass spends its time.
-- KEYS: nothing, or the one hash if its slot is unsettled, so that its keys may be on another node.
-- ARGV: what add_terms in look.c writes, then the hashes. Returns the fields of enum look_field.
--#include "upstream/prelude.lua"
--#include "lifecycle/inspect/idle_clock.lua"
local above, below = tonumber(ARGV[1]), tonumber(ARGV[2])
local written_by_ms, unused_ms = tonumber(ARGV[3]), tonumber(ARGV[4])
local idle_ms = idle_clock(ARGV[5])
local count, presence, cursor = tonumber(ARGV[6]), tonumber(ARGV[7]), ARGV[8]
local FIRST_HASH = 9
local PRESENCE_OF_NONE, PRESENCE_OF_ALL = 0, 2
local keys_are_here = not KEYS[1]

local checked, damaged = 0, 0
local found, gone = {}, {}

-- Returns the keys of a page that need a second look, their stamps, and which of them are within the limits.
local function judge(fields)
    local keys, stamps, within, n = {}, {}, {}, 0
    for i = 1, #fields, 2 do
        local key, stamp = fields[i], fields[i + 1]
        local lcn, written_ms = unpack_stamp(stamp)
        -- Of the reserved fields only the counter can pass for a stamp, which saves a search in most keys.
        if (lcn and key ~= COUNTER) or string.find(key, OWN_PREFIX, 1, true) ~= 1 then
            checked = checked + 1
            if not lcn then damaged = damaged + 1 end
            local is_within = lcn and lcn < below and lcn > above and written_ms <= written_by_ms
                and (unused_ms == 0 or keys_are_here and idle_ms(key, unused_ms) > 0)
            if is_within or presence == PRESENCE_OF_ALL then
                n = n + 1
                keys[n], stamps[n], within[n] = key, stamp, is_within
            end
        end
    end
    return keys, stamps, within
end

local function sort_out(keys, stamps, within)
    local missing = presence == PRESENCE_OF_NONE and {} or missing_among(keys)
    local found_size, gone_size = #found, #gone
    for i = 1, #keys do
        local key, stamp = keys[i], stamps[i]
        if missing[key] then
            if may_drop(stamp) then
                gone[gone_size + 1], gone[gone_size + 2], gone_size = key, stamp, gone_size + 2
            end
        elseif within[i] then
            found[found_size + 1], found[found_size + 2], found_size = key, stamp, found_size + 2
        end
    end
end

local hashes_done, unsettled = 0, 0
repeat
    local hash = ARGV[FIRST_HASH + hashes_done]
    local page = redis.pcall('HSCAN', hash, cursor, 'COUNT', count - checked)
    if keys_are_here and (is_error(page) or #page[2] > 0) and not serves(hash) then
        unsettled = 1
        break
    end
    if is_error(page) then return page end
    cursor = page[1]
    sort_out(judge(page[2]))
    if cursor == '0' then hashes_done = hashes_done + 1 end
until cursor ~= '0' or checked >= count or not ARGV[FIRST_HASH + hashes_done]

local counter = in_cluster(ARGV[FIRST_HASH]) and 0 or read_counter(ARGV[FIRST_HASH])
return {hashes_done, cursor, unsettled, checked, damaged, counter, found, gone}

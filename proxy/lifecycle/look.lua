-- One step through the stamps; see look.h. ARGV: four limits, a count, a cursor in the first hash, hashes.
-- KEYS: nothing, or the one hash if its slot is unsettled, so that its keys may be on another node.
--#include "upstream/prelude.lua"
--#include "lifecycle/idle_clock.lua"
local above, below = tonumber(ARGV[1]), tonumber(ARGV[2])
local written_by_ms, unused_ms = tonumber(ARGV[3]), tonumber(ARGV[4])
local count, cursor = tonumber(ARGV[5]), ARGV[6]
local FIRST_HASH, keys_are_here = 7, not KEYS[1]
local checked, damaged, found, gone = 0, 0, {}, {}

local function add_row(rows, key, stamp, lcn, written_ms)
    local n = #rows
    rows[n + 1], rows[n + 2], rows[n + 3], rows[n + 4] = key, stamp, lcn, written_ms
end

local function judge(key, stamp)
    local lcn, written_ms = unpack_stamp(stamp)
    if not lcn then
        damaged = damaged + 1
    elseif lcn < below and lcn > above and written_ms <= written_by_ms
        and (unused_ms == 0 or keys_are_here and idle_ms(key) >= unused_ms) then
        add_row(found, key, stamp, lcn, written_ms)
    end
end

-- Most keys exist, so one EXISTS usually settles a whole run of them.
local function judge_all(keys, stamps)
    for first = 1, #keys, 50 do
        local last = math.min(first + 49, #keys)
        local all_exist = not keys_are_here or call('EXISTS', unpack(keys, first, last)) == last - first + 1
        for i = first, last do
            if all_exist or call('EXISTS', keys[i]) == 1 then
                judge(keys[i], stamps[i])
            elseif may_drop(stamps[i]) then
                add_row(gone, keys[i], stamps[i], 0, 0)
            end
        end
    end
end

local function take_in(fields)
    local keys, stamps, n = {}, {}, 0
    local find = string.find
    for i = 1, #fields, 2 do
        if find(fields[i], OWN_PREFIX, 1, true) ~= 1 then
            n = n + 1
            keys[n], stamps[n] = fields[i], fields[i + 1]
        end
    end
    checked = checked + n
    judge_all(keys, stamps)
end

local done, unsettled = 0, 0
repeat
    local hash = ARGV[FIRST_HASH + done]
    local page = redis.pcall('HSCAN', hash, cursor, 'COUNT', count - checked)
    if keys_are_here and (is_error(page) or #page[2] > 0) and not serves(hash) then
        unsettled = 1
        break
    end
    if is_error(page) then return page end
    cursor = page[1]
    take_in(page[2])
    if cursor == '0' then done = done + 1 end
until cursor ~= '0' or checked >= count or not ARGV[FIRST_HASH + done]

local counter = in_cluster(ARGV[FIRST_HASH]) and 0 or read_counter(ARGV[FIRST_HASH])
return {done, cursor, unsettled, checked, damaged, counter, found, gone}

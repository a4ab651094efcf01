-- One step through the stamps; see look.h. This is where a pass spends its time.
-- KEYS: nothing, or the one hash if its slot is unsettled, so that its keys may be on another node.
-- ARGV: the fields of struct look_terms, a cursor in the first hash, then the hashes.
--#include "upstream/prelude.lua"
--#include "lifecycle/idle_clock.lua"
local above, below = tonumber(ARGV[1]), tonumber(ARGV[2])
local written_by_ms, unused_ms = tonumber(ARGV[3]), tonumber(ARGV[4])
local count, finds_all_gone, cursor = tonumber(ARGV[5]), ARGV[6] == '1', ARGV[7]
local FIRST_HASH, RUN, keys_are_here = 8, 50, not KEYS[1]
local checked, damaged, found, gone = 0, 0, {}, {}

-- `places` says where in `fields` each key is, and `rows` where in `found`, if it is there. Most keys exist,
-- so one EXISTS usually settles a whole run of them.
local function weed_out_gone(fields, keys, places, rows)
    for first = 1, #keys, RUN do
        local last = math.min(first + RUN - 1, #keys)
        local missing = last - first + 1 - call('EXISTS', unpack(keys, first, last))
        for i = first, missing > 0 and last or 0 do
            if missing == last - first + 1 or call('EXISTS', keys[i]) == 0 then
                local stamp = fields[places[i] + 1]
                if rows[i] then found[rows[i] + 3] = -1 end
                if may_drop(stamp) then
                    gone[#gone + 1] = keys[i]
                    gone[#gone + 1] = stamp
                end
            end
        end
    end
end

local function take_in(fields)
    local keys, places, rows, n, size = {}, {}, {}, 0, #found
    for place = 1, #fields, 2 do
        local key, stamp = fields[place], fields[place + 1]
        local lcn, written_ms = unpack_stamp(stamp)
        if (lcn and key ~= COUNTER) or string.find(key, OWN_PREFIX, 1, true) ~= 1 then
            checked = checked + 1
            if not lcn then damaged = damaged + 1 end
            local within = lcn and lcn < below and lcn > above and written_ms <= written_by_ms
                and (unused_ms == 0 or keys_are_here and idle_ms(key) >= unused_ms)
            if within or finds_all_gone then
                n = n + 1
                keys[n], places[n], rows[n] = key, place, within and size
            end
            if within then
                found[size + 1] = key
                found[size + 2] = stamp
                found[size + 3] = lcn
                found[size + 4] = written_ms
                size = size + 4
            end
        end
    end
    if keys_are_here then weed_out_gone(fields, keys, places, rows) end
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

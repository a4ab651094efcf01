-- Finds the stamps that are old enough, or damaged; see sieve.h.
-- ARGV: the limits on a stamp's number and time, how much work to do, a cursor in the first hash, and hashes.
-- Returns a cursor in the last hash that it reached, and for each hash its signature and those stamps'
-- fingerprints. The signature is empty if the hash cannot be read, or if list.lua would be quicker.
--#include "upstream/prelude.lua"
--#include "pass/common.lua"
local below, written_by_ms, work, cursor = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3]), ARGV[4]
local HASH_WORK, ENTRY_WORK, NAME_BYTES_A_WORK, PAGE_FIELDS = 5, 0.25, 256, 20 -- a loose stamp is 1
local BUCKET_FIELD_SIZE, NO_LAYOUT = #bucket_field(0), {salt = string.rep('0', 8), buckets = 1, stamps = 0}
local read, sub, pages = struct.unpack, string.sub, {}

local function sift_bucket(bucket, width, old)
    for at = 2, #bucket, width do
        local lcn, written_ms = read('>I7I6', bucket, at + 7)
        if lcn < below and written_ms <= written_by_ms and lcn + written_ms > 0 then
            old[#old + 1] = sub(bucket, at, at + 6)
        end
    end
    work = work - #bucket / width * ENTRY_WORK
end

local function sift_fields(fields, old, old_keys)
    for i = 1, #fields, 2 do
        local field, value = fields[i], fields[i + 1]
        if #value == STAMP_SIZE or string.find(field, OWN_PREFIX, 1, true) ~= 1 then
            local lcn, written_ms = unpack_stamp(value)
            if not lcn or (lcn < below and written_ms <= written_by_ms) then
                old_keys[#old_keys + 1] = field
            end
        elseif #field == BUCKET_FIELD_SIZE and width_of(value) then
            sift_bucket(value, width_of(value), old)
        end
        work = work - 1 - #field / NAME_BYTES_A_WORK
    end
end

local function is_mostly_loose(stamps)
    local count, loose = count_stamps(stamps)
    return 2 * loose > count
end

local function sift_hash(stamps)
    if not serves(stamps) or (not in_cluster(stamps) and is_mostly_loose(stamps)) then
        cursor = '0'
        return {''}
    end
    local layout, old, old_keys = read_layout(stamps) or NO_LAYOUT, {}, {}
    repeat
        local page = call('HSCAN', stamps, cursor, 'COUNT', math.ceil(math.min(work, PAGE_FIELDS)))
        sift_fields(page[2], old, old_keys)
        cursor = page[1]
    until cursor == '0' or work <= 0
    return {struct.pack('>c8I4I4', layout.salt, layout.buckets, layout.stamps),
        table.concat(old) .. table.concat((locate_keys(layout, old_keys)))}
end

repeat
    pages[#pages + 1] = sift_hash(ARGV[5 + #pages])
    work = work - HASH_WORK
until work <= 0 or not ARGV[5 + #pages]
return {cursor, pages}

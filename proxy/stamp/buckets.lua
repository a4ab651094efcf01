-- Packed stamps: finding, changing and removing them. format.lua adds them, and splits and joins buckets.
--
-- A bucket is a reserved field of the stamps hash. Its first byte is the size of its entries, which follow:
--     7 bytes   the fingerprint: 52 bits of the SHA-1 of the hash's salt and the key's name
--    13 bytes   the stamp, as a loose one has it, or zeros if the key has none
--     4 bytes   the last use in Unix seconds, or zeros. Only in a bucket in which some key has one
-- The low bits of a fingerprint choose the bucket, by linear hashing, so the table grows a bucket at a time.
-- One more field, the layout, holds the salt and the counts. A hash without it has no packed stamps.
--#include "stamp/encoding.lua"
-- luacheck: push ignore 211
local LAYOUT, LAYOUT_FORMAT = '__lcnproxy:layout', '>c8I4I4I4I6'
local NARROW, WIDE, NO_STAMP = 20, 24, string.rep('\0', STAMP_SIZE)

-- `backdated_ms` is when an entry with an old time was last added for a key that may be new; see orphans.c.
local function parse_layout(hash, text)
    if not text or #text ~= 26 then return end
    local salt, buckets, entries, stamps, backdated_ms = struct.unpack(LAYOUT_FORMAT, text)
    return {hash = hash, text = text, salt = salt, buckets = buckets, entries = entries, stamps = stamps,
        backdated_ms = backdated_ms}
end

local function read_layout(stamps)
    return parse_layout(stamps, redis.call('HGET', stamps, LAYOUT))
end

local function save_layout(layout)
    local text = struct.pack(LAYOUT_FORMAT, layout.salt, layout.buckets, math.max(layout.entries, 0),
        math.max(layout.stamps, 0), layout.backdated_ms)
    if text ~= layout.text then redis.call('HSET', layout.hash, LAYOUT, text) end
    layout.text = text
end

local function bucket_field(index)
    return struct.pack('>c11I3', OWN_PREFIX, index)
end

-- The least power of two that is not below the number of buckets.
local function span_of(buckets)
    local _, bits = math.frexp(buckets - 1)
    return 2 ^ bits
end

-- Returns the keys' fingerprints, and the fields of their buckets.
local function locate_keys(layout, keys)
    local fingerprints, fields, salt, buckets = {}, {}, layout.salt, layout.buckets
    local span, sha1, sub, to_bytes = span_of(buckets), redis.sha1hex, string.sub, struct.pack
    for i = 1, #keys do
        local number = tonumber(sub(sha1(salt .. keys[i]), 1, 13), 16)
        local index = number % span
        fingerprints[i] = to_bytes('>I7', number)
        fields[i] = to_bytes('>c11I3', OWN_PREFIX, index < buckets and index or index - span / 2)
    end
    return fingerprints, fields
end

-- The size of a bucket's entries, or nothing if it is missing or damaged.
local function width_of(bucket)
    local width = bucket and string.byte(bucket)
    if (width == NARROW or width == WIDE) and #bucket % width == 1 then return width end
end

-- Returns where the entry starts, its stamp or false, and its last use or 0. Nothing if there is no entry.
local function find_entry(bucket, fingerprint)
    local width, at = width_of(bucket), 1
    while width and at do
        at = string.find(bucket, fingerprint, at + 1, true)
        if at and at % width == 2 then
            local stamp = string.sub(bucket, at + 7, at + 19)
            return at, stamp ~= NO_STAMP and stamp, width == WIDE and
                struct.unpack('>I4', bucket, at + 20) or 0
        end
    end
end

local function widened(bucket)
    return string.char(WIDE) .. string.gsub(string.sub(bucket, 2), string.rep('.', NARROW), '%0\0\0\0\0')
end

-- The bucket with that entry replaced, added at the end, or left out if it has neither a stamp nor a use.
local function with_entry(bucket, fingerprint, at, stamp, used_s)
    if not width_of(bucket) then bucket = string.char(NARROW) end
    if used_s > 0 and string.byte(bucket) == NARROW then
        bucket, at = widened(bucket), at and (at - 2) / NARROW * WIDE + 2
    end
    local width, entry = string.byte(bucket), ''
    if stamp or used_s > 0 then
        entry = fingerprint .. (stamp or NO_STAMP) .. (width == WIDE and struct.pack('>I4', used_s) or '')
    end
    return at and string.sub(bucket, 1, at - 1) .. entry .. string.sub(bucket, at + width) or bucket .. entry
end

-- Takes a table from field to bucket. Works with memory full.
local function save_buckets(layout, buckets)
    local kept, empty = {}, {OWN_PREFIX}
    for field, bucket in pairs(buckets) do
        if #bucket > 1 then
            kept[#kept + 1] = field
            kept[#kept + 1] = bucket
        else
            empty[#empty + 1] = field
        end
    end
    redis.call('HDEL', layout.hash, unpack(empty))
    if #kept > 0 then redis.call('HSET', layout.hash, unpack(kept)) end
    save_layout(layout)
end

-- Calls `change(i, stamp, used_s, has_entry)` for each fingerprint, and stores the two values that it
-- returns.
local function edit_entries(layout, fingerprints, fields, change)
    local found, edited = #fields > 0 and redis.call('HMGET', layout.hash, unpack(fields)), {}
    for i = 1, #fields do
        local bucket = edited[fields[i]] or found[i]
        local at, old_stamp, old_used_s = find_entry(bucket, fingerprints[i])
        old_stamp, old_used_s = old_stamp or false, old_used_s or 0
        local stamp, used_s = change(i, old_stamp, old_used_s, at)
        if stamp ~= old_stamp or used_s ~= old_used_s then
            edited[fields[i]] = with_entry(bucket, fingerprints[i], at, stamp, used_s)
            layout.entries = layout.entries + ((stamp or used_s > 0) and 1 or 0) - (at and 1 or 0)
            layout.stamps = layout.stamps + (stamp and 1 or 0) - (old_stamp and 1 or 0)
        end
    end
    if next(edited) then save_buckets(layout, edited) end
end

-- A loose stamp hides a packed one, so taking away only that would make a live key look as old as the other.
-- Returns how many loose and packed stamps there were.
local function remove_stamps(stamps, keys, forgets_uses)
    local loose, packed, layout = redis.call('HDEL', stamps, unpack(keys)), 0, read_layout(stamps)
    if layout then
        local fingerprints, fields = locate_keys(layout, keys)
        edit_entries(layout, fingerprints, fields, function(_, stamp, used_s)
            packed = packed + (stamp and 1 or 0)
            return false, forgets_uses and 0 or used_s
        end)
    end
    return loose, packed, layout
end
-- luacheck: pop

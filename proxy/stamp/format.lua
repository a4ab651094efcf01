-- The stamps hash, for every script outside proxy/stamp/: none of them runs a hash command on it itself.
--
-- A write stores a loose stamp: a field named like the key (encoding.lua). Once it is cold it is packed into
-- a bucket (buckets.lua), where it has no name. A loose stamp overrides a packed one. A key's last use is
-- always in its packed entry, so no write disturbs it. Fields that start with OWN_PREFIX are reserved. In
-- each function `stamps` is the name of the hash. A list of keys may hold up to 3,000.
--#include "stamp/memory.lua"
--#include "stamp/pin.lua"
-- luacheck: push ignore 211

-- Reading

-- Returns the keys' stamps in order, for unpack_stamp. A key without one has `false`. If asked to, it also
-- returns a table from the place of each key that has a last use to its time in Unix milliseconds.
local function read_stamps(stamps, keys, with_uses)
    local values, uses = #keys > 0 and call('HMGET', stamps, LAYOUT, unpack(keys)) or {}, {}
    local layout = parse_layout(stamps, table.remove(values, 1))
    if not layout then return values, uses end
    local wanted, places, count = {}, {}, 0
    for i = 1, #keys do
        if with_uses or not values[i] then
            count = count + 1
            wanted[count], places[count] = keys[i], i
        end
    end
    local fingerprints, fields = locate_keys(layout, wanted)
    local buckets = count > 0 and call('HMGET', stamps, unpack(fields))
    for j = 1, count do
        local at, stamp, used_s = find_entry(buckets[j], fingerprints[j])
        if at then
            local i = places[j]
            values[i] = values[i] or stamp
            if used_s > 0 then uses[i] = used_s * 1000 end
        end
    end
    return values, uses
end

-- Returns the key's LCN and the time of its last write, or nothing.
local function read_stamp(stamps, key)
    return unpack_stamp(read_stamps(stamps, {key})[1])
end

-- Takes out of a list of fields and values those that are reserved. Returns keys, stamps and reserved fields.
local function split_fields(fields)
    local keys, values, count, reserved = {}, {}, 0, {}
    for i = 1, #fields, 2 do
        local field, value = fields[i], fields[i + 1]
        -- Of the reserved fields only the counter can be as long as a stamp, which saves most searches.
        if (#value == STAMP_SIZE and field ~= COUNTER) or string.find(field, OWN_PREFIX, 1, true) ~= 1 then
            count = count + 1
            keys[count], values[count] = field, value
        else
            reserved[#reserved + 1] = field
        end
    end
    return keys, values, reserved
end

-- One page of HSCAN. Returns the next cursor, the keys, their stamps and the reserved fields that it met.
-- If Redis refuses, as for a slot that has left, it returns nil and the error reply.
local function scan_stamps(stamps, cursor, count)
    local page = redis.pcall('HSCAN', stamps, cursor, 'COUNT', count)
    if page.err then return nil, page end
    return page[1], split_fields(page[2])
end

-- The reserved fields that have a fixed name. The last three are notes of version 0.2.
local NAMED_FIELDS =
    {LAYOUT, COUNTER, PINNED_UNTIL, '__lcnproxy:feed-head', '__lcnproxy:holds', '__lcnproxy:feed',
    '__lcnproxy:lease'}

-- Returns how many stamps there are, how many of them are loose, and the layout if there is one. A key that
-- was written since it was packed has two, and pins count too, since only a scan could tell.
local function count_stamps(stamps)
    local loose = call('HLEN', stamps)
    if loose == 0 then return 0, 0 end
    local named = call('HMGET', stamps, unpack(NAMED_FIELDS))
    for i = 1, #named do loose = loose - (named[i] and 1 or 0) end
    local layout = parse_layout(stamps, named[1])
    loose = math.max(loose - (layout and layout.buckets or 0), 0)
    return loose + (layout and layout.stamps or 0), loose, layout
end

-- The size of the table of buckets

-- Lookups copy a whole bucket, and changes replicate one, so they are small. A Cluster has thousands of
-- hashes, in which every further field counts, so the first one is larger.
local function buckets_for(entries)
    return math.min(math.max(math.ceil((entries - 48) / 24), 1), 2 ^ 24)
end

-- The field of the last of that many buckets, and that of the one from which it was split.
local function last_pair(buckets)
    return bucket_field(buckets - 1), bucket_field(buckets - 1 - span_of(buckets) / 2)
end

local function split_bucket(layout)
    layout.buckets = layout.buckets + 1
    local new, old = last_pair(layout.buckets)
    local bucket, span = call('HGET', layout.hash, old), span_of(layout.buckets)
    local width = width_of(bucket)
    if not width then return end
    local staying, moving = {string.char(width)}, {string.char(width)}
    for at = 2, #bucket, width do
        local half = struct.unpack('>I7', bucket, at) % span < span / 2 and staying or moving
        half[#half + 1] = string.sub(bucket, at, at + width - 1)
    end
    save_buckets(layout, {[old] = table.concat(staying), [new] = table.concat(moving)})
end

local function join_buckets(layout)
    local last, other = last_pair(layout.buckets)
    local pair = call('HMGET', layout.hash, other, last)
    for i = 1, 2 do pair[i] = width_of(pair[i]) and pair[i] or string.char(NARROW) end
    if string.byte(pair[1]) ~= string.byte(pair[2]) then
        for i = 1, 2 do pair[i] = string.byte(pair[i]) == WIDE and pair[i] or widened(pair[i]) end
    end
    layout.buckets = layout.buckets - 1
    save_buckets(layout, {[other] = pair[1] .. string.sub(pair[2], 2), [last] = ''})
end

-- To be called after entries have gone. The layout goes with the last of them.
local function shrink_buckets(layout)
    while layout.buckets > 2 * buckets_for(layout.entries) - 1 do join_buckets(layout) end
    if layout.entries <= 0 then call('HDEL', layout.hash, LAYOUT, bucket_field(0)) end
end

-- Returns the layout, with buckets for that many more entries. The salt keeps anyone from choosing names that
-- all fall into one bucket.
local function layout_for(stamps, adding)
    local layout = read_layout(stamps)
    if not layout then
        local _, now_us = read_clock()
        local salt = string.sub(redis.sha1hex(struct.pack('>d', now_us) .. stamps .. math.random()), 1, 8)
        layout = {hash = stamps, salt = salt, buckets = 1, entries = 0, stamps = 0, backdated_ms = 0}
    end
    local buckets = layout.buckets
    while layout.buckets < buckets_for(layout.entries + adding) do split_bucket(layout) end
    if layout.buckets ~= buckets then save_buckets(layout, {}) end
    return layout
end

-- Writing. Loose stamps are written by write_stamps and renew_stamps, in memory.lua.

-- Stores the stamps packed, in place of any loose ones. `backdated_ms` is the time, if a stamp may be older
-- than its key. Works with memory full. Returns how many of the keys had no packed stamp.
local function write_packed(stamps, keys, values, backdated_ms)
    if #keys == 0 then return 0 end
    call('HDEL', stamps, unpack(keys))
    local layout = layout_for(stamps, #keys)
    layout.backdated_ms = backdated_ms or layout.backdated_ms
    local before, fingerprints, fields = layout.stamps, locate_keys(layout, keys)
    edit_entries(layout, fingerprints, fields, function(i, stamp, used_s)
        return later_stamp(values[i], stamp), used_s
    end)
    return layout.stamps - before
end

-- Raises the keys' last uses, which are kept in whole seconds. With `exactly` it may lower them too, and a
-- time of 0 removes one. Returns the set of the keys that have no entry and found no room for one.
local function write_uses(stamps, keys, times_ms, memory, exactly)
    local left_out, layout, count = {}, #keys > 0 and read_layout(stamps), 0
    for i = 1, #keys do count = count + (times_ms[i] > 0 and 1 or 0) end
    local bytes = count * PACKED_STAMP_BYTES + (layout and 0 or NEW_HASH_BYTES)
    local may_add = count > 0 and take_stamp_room(memory, bytes)
    layout = may_add and layout_for(stamps, count) or layout
    for i = 1, may_add and 0 or #keys do left_out[keys[i]] = times_ms[i] > 0 or nil end
    if not layout then return left_out end
    local fingerprints, fields = locate_keys(layout, keys)
    edit_entries(layout, fingerprints, fields, function(i, stamp, used_s, has_entry)
        if not has_entry and not may_add then return stamp, used_s end
        left_out[keys[i]] = nil
        return stamp, math.max(exactly and 0 or used_s, math.ceil(times_ms[i] / 1000))
    end)
    if layout.entries <= 0 then shrink_buckets(layout) end
    return left_out
end

-- A stamp lands just before its write, so a young one must stay even when its key is not there.
-- A damaged stamp has no time.
local function may_drop_stamp(written_ms, now_ms)
    return not written_ms or now_ms - written_ms >= STAMP_SETTLES_MS
end

-- Drops the keys' stamps and last uses. Returns how many stamps there were.
local function drop_stamps(stamps, keys)
    if #keys == 0 then return 0 end
    local loose, packed, layout = remove_stamps(stamps, keys, true)
    if layout then shrink_buckets(layout) end
    return loose + packed
end

-- Takes a table from field to bucket, and drops each entry for which `is_unwanted(bucket, at)` is true.
-- Returns how many it dropped, and how many of them had a stamp.
local function drop_entries(layout, buckets, is_unwanted)
    local changed, entries, stamps = {}, 0, 0
    for field, bucket in pairs(buckets) do
        local width, kept, before = width_of(bucket), {string.sub(bucket, 1, 1)}, entries
        for at = 2, width and #bucket or 0, width or 1 do
            if is_unwanted(bucket, at) then
                entries, stamps =
                    entries + 1, stamps + (string.sub(bucket, at + 7, at + 19) == NO_STAMP and 0 or 1)
            else
                kept[#kept + 1] = string.sub(bucket, at, at + width - 1)
            end
        end
        if entries > before then changed[field] = table.concat(kept) end
    end
    if entries == 0 then return 0, 0 end
    layout.entries, layout.stamps = layout.entries - entries, layout.stamps - stamps
    save_buckets(layout, changed)
    shrink_buckets(layout)
    return entries, stamps
end

-- The counter

local function read_counter(stamps)
    return tonumber(call('HGET', stamps, COUNTER)) or 0
end

local function raise_counter(stamps, number)
    if number > read_counter(stamps) then call('HSET', stamps, COUNTER, string.format('%.0f', number)) end
end

-- Takes one number, for keys that are stamped outside a write.
local function take_number(stamps, now_us)
    return in_cluster(stamps) and now_us or take_numbers(stamps, 1)
end

-- Notes

-- Returns the text, or false.
local function read_note(stamps, name)
    return call('HGET', stamps, OWN_PREFIX .. name)
end

-- Works with memory full. A text as long as a stamp would be taken for one, so it gains a space at its end.
local function write_note(stamps, name, text)
    lift_memory_check(stamps)
    call('HSET', stamps, OWN_PREFIX .. name, #text == STAMP_SIZE and text .. ' ' or text)
end

local function drop_note(stamps, name)
    call('HDEL', stamps, OWN_PREFIX .. name)
end

-- Takes or renews a lock, which is a note, unless another holder has it. drop_note gives it back.
local function take_lock(stamps, name, holder, term_ms, now_ms)
    local until_ms, held_by = string.match(read_note(stamps, name) or '', '^(%d+) (.*)$')
    -- A lock that ends more than a term from now dates from before the clock was set back.
    local left_ms = (tonumber(until_ms) or 0) - now_ms
    if left_ms <= term_ms and left_ms > (held_by == holder and term_ms * 0.75 or 0) then
        return held_by == holder
    end
    write_note(stamps, name, string.format('%.0f %s', now_ms + term_ms, holder))
    return true
end

-- Pins

-- The set of those keys that a blocked command may write at any moment. No sweep may delete them.
local function pinned_among(stamps, keys, now_ms)
    local fields, pinned = {}, {}
    if #keys == 0 or pinned_until_ms(stamps) <= now_ms then return pinned end
    for i = 1, #keys do fields[i] = PIN_PREFIX .. keys[i] end
    for i, pins in ipairs(call('HMGET', stamps, unpack(fields))) do
        if pins and live_pins(pins, now_ms) ~= '' then pinned[keys[i]] = true end
    end
    return pinned
end

-- Takes the reserved fields from scan_stamps, and drops the pins that a killed proxy left among them.
local function drop_lapsed_pins(stamps, reserved, now_ms)
    for _, field in ipairs(reserved) do
        if string.find(field, PIN_PREFIX, 1, true) == 1 then
            set_pin(stamps, string.sub(field, #PIN_PREFIX + 1), nil, false, now_ms)
        end
    end
end
-- luacheck: pop

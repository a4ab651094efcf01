-- One step through stamps hashes; see tidy.c. ARGV: what add_terms there writes, and then the hashes.
-- Returns the fields of enum tidy_field, or nil if the feed cannot record changes just now.
--#include "upstream/prelude.lua"
--#include "feed/append.lua"
--#include "lcn/compact.lua"
--#include "lcn/names.lua"
local feed, cursor, size = feed_open(ARGV[1]), ARGV[2], tonumber(ARGV[3])
local dead_after_ms, pack_after_ms, names_kept = tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6])
local is_short, drops_youngest, FIRST_HASH = ARGV[7] == '1', ARGV[8] == '1', 9
if not feed then return false end

local hashes_done, checked, name_bytes, oldest_ms = 0, 0, 0, -1
local cleared, packed, given_back, loose_gone, stamps_gone, bytes_freed = 0, 0, 0, 0, 0, 0

-- Reading

local function sort_field(page, field, value)
    if string.sub(field, 1, #OWN_PREFIX) ~= OWN_PREFIX then
        -- A hash that Redis keeps as one listpack comes in one page, however long.
        local count = math.min(#page.keys + 1, MOST_KEYS)
        page.keys[count], page.values[count], name_bytes, checked =
            field, value, name_bytes + #field, checked + 1
    elseif #field == #OWN_PREFIX + 3 then
        page.buckets[field], checked = value, checked + (drops_youngest and math.floor(#value / NARROW) or 1)
    elseif string.find(field, PIN_PREFIX, 1, true) == 1 then
        set_pin(page.stamps, string.sub(field, #PIN_PREFIX + 1), nil, false, now_ms) -- drops the lapsed ones
    elseif string.find(field, '^__lcnproxy:observer:') or field == '__lcnproxy:clearing' then
        call('HDEL', page.stamps, field) -- a lock of version 0.2
    end
end

-- A name may take megabytes, so the pages of a step start small, and grow only while it has seen little.
local function read_pages()
    local pages = {}
    repeat
        local stamps = ARGV[FIRST_HASH + hashes_done]
        local count = math.min(size - checked, 8 + 3 * checked, drops_youngest and 16 or size)
        local reply = serves(stamps) and call('HSCAN', stamps, cursor, 'COUNT', count) or {'0', {}}
        local page, fields = pages[#pages], reply[2]
        if not page or page.stamps ~= stamps then
            page = {stamps = stamps, keys = {}, values = {}, buckets = {}}
            pages[#pages + 1] = page
        end
        for i = 1, #fields, 2 do sort_field(page, fields[i], fields[i + 1]) end
        cursor, checked = reply[1], checked + 2
        if cursor == '0' then hashes_done, checked = hashes_done + 1, checked + 4 end
    until checked >= size or name_bytes >= 262144 or not ARGV[FIRST_HASH + hashes_done]
    return pages
end

-- Clearing and packing

local function note_loose_gone(keys)
    for i = 1, #keys do bytes_freed = bytes_freed + #keys[i] + 72 end
    loose_gone = loose_gone + #keys
end

-- Returns the keys that are gone, those whose stamps are cold, and those stamps.
local function judge(page)
    local old, old_values, dead, cold, cold_values = {}, {}, {}, {}, {}
    local least_ms = pack_after_ms >= 0 and math.min(pack_after_ms, dead_after_ms) or dead_after_ms
    for i, key in ipairs(page.keys) do
        local _, written_ms = unpack_stamp(page.values[i])
        local age_ms = written_ms and math.max(now_ms - written_ms, 0) or math.huge
        if age_ms >= least_ms then old[#old + 1], old_values[#old + 1] = key, page.values[i] end
        if age_ms < pack_after_ms then oldest_ms = math.max(oldest_ms, age_ms) end
    end
    local missing = missing_among(old)
    for i, key in ipairs(old) do
        local _, written_ms = unpack_stamp(old_values[i])
        local age_ms = written_ms and math.max(now_ms - written_ms, 0)
        if missing[key] then
            if not age_ms or age_ms >= dead_after_ms then dead[#dead + 1] = key end
        elseif age_ms and pack_after_ms >= 0 and age_ms >= pack_after_ms and
            not needs_name(key, names_kept) then
            cold[#cold + 1], cold_values[#cold + 1] = key, old_values[i]
        end
    end
    return dead, cold, cold_values
end

-- A first bucket turns a small hash from a listpack into a table, which a few stamps do not pay for.
local function saves_memory(stamps, cold)
    return #cold >= 16 or call('HLEN', stamps) >= 64 or read_layout(stamps)
end

local function tidy(page)
    local dead, cold, cold_values = judge(page)
    if is_short and #cold > 0 and not saves_memory(page.stamps, cold) then cold = {} end
    stamps_gone, cleared = stamps_gone + drop_stamps(page.stamps, dead), cleared + #dead
    feed_append(feed, dead)
    local added = write_packed(page.stamps, cold, cold_values)
    packed, stamps_gone, bytes_freed = packed + #cold, stamps_gone + #cold - added, bytes_freed - added * 25
    note_loose_gone(dead)
    note_loose_gone(cold)
    return #dead + #cold
end

-- Giving back

local function time_at(text, offset)
    return (struct.unpack('>I6', text, offset + 7))
end

-- Names hash at random, so the youngest quarter of a step is about the youngest quarter of all.
local function youngest_from_ms(pages)
    local times = {}
    for _, page in ipairs(pages) do
        for _, value in ipairs(page.values) do times[#times + 1] = select(2, unpack_stamp(value)) end
        for _, bucket in pairs(page.buckets) do
            for at = 2, width_of(bucket) and #bucket or 0, width_of(bucket) or 1 do
                times[#times + 1] = time_at(bucket, at + 7)
            end
        end
    end
    table.sort(times)
    return times[math.floor(#times * 0.75) + 1] or 0
end

local function give_back(page, from_ms)
    local young, layout = {}, next(page.buckets) and read_layout(page.stamps)
    local entries, stamps = 0, 0
    if layout then
        entries, stamps = drop_entries(layout, page.buckets, function(bucket, at)
            return time_at(bucket, at + 7) >= from_ms
        end)
    end
    for i, key in ipairs(page.keys) do
        if (select(2, unpack_stamp(page.values[i])) or from_ms) >= from_ms then young[#young + 1] = key end
    end
    stamps_gone = stamps_gone + stamps + drop_stamps(page.stamps, young)
    given_back, bytes_freed = given_back + entries + #young, bytes_freed + entries * 25
    note_loose_gone(young)
    return entries + #young
end

local function go_through(pages)
    local from_ms = drops_youngest and youngest_from_ms(pages)
    for _, page in ipairs(pages) do
        local removed = from_ms and give_back(page, from_ms) or tidy(page)
        if removed > 0 then compact(page.stamps, removed) end
    end
end

go_through(read_pages())
if is_short then collect_garbage('0 0 0') end
return {hashes_done, cursor, checked, name_bytes, cleared, packed, given_back, loose_gone, stamps_gone,
    bytes_freed, oldest_ms}

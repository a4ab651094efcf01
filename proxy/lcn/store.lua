-- Stores stamps for keys that nobody has written, as far as Redis has room; see adopt.c.
-- ARGV starts with what add_room_terms there writes.
--#include "pass/batch.lua"
--#include "lcn/names.lua"
local memory, percent, is_stopped, names_kept = ARGV[1], tonumber(ARGV[2]), ARGV[3] == '1', tonumber(ARGV[4])
local MARGIN_BYTES = 200000 -- for what Redis allocates on the way: buffers, scripts and statistics
local taken_bytes, packed, refused_keys, refused_bytes, refused_hashes = 0, 0, 0, 0, 0

local function add_to(list, change)
    list[#list + 1], list.values[#list + 1] = change.key, pack_stamp(change.lcn, change.time_ms)
end

-- Whether there is room for these new stamps. Once some have found none, no others do.
local function take_room(stamps, to_pack, loose)
    local bytes = #to_pack * PACKED_STAMP_BYTES + (#loose > 0 and loose_bytes(stamps, loose) or 0)
    local is_first = #to_pack > 0 and not read_layout(stamps)
    local needed = bytes + (is_first and NEW_HASH_BYTES or 0)
    local total = taken_bytes + needed + MARGIN_BYTES
    is_stopped = is_stopped or total > spare_bytes_for(total, memory, percent)
    if is_stopped then
        refused_keys, refused_bytes = refused_keys + #to_pack + #loose, refused_bytes + bytes
        refused_hashes = refused_hashes + (is_first and 1 or 0)
    else
        taken_bytes = taken_bytes + needed
    end
    return not is_stopped
end

-- Takes changes, each with a `key`, `lcn` and `time_ms` and whether the key `has_stamp`. Returns how many it
-- made. Renewing a stamp takes no memory. A new one is packed at once, unless the feed needs its name.
local function store_stamps(stamps, changes, is_backdated)
    local renewed, to_pack, loose = {values = {}}, {values = {}}, {values = {}}
    for _, change in ipairs(changes) do
        local list = change.has_stamp and renewed or needs_name(change.key, names_kept) and loose or to_pack
        add_to(list, change)
    end
    if #renewed > 0 then renew_in_place(stamps, renewed, renewed.values) end
    if #to_pack + #loose == 0 or not take_room(stamps, to_pack, loose) then return #renewed end
    write_packed(stamps, to_pack, to_pack.values, is_backdated and now_ms or nil)
    write_stamps(stamps, loose, loose.values)
    packed = packed + #to_pack
    return #changes
end

-- The fields of enum room_field in adopt.c.
local function room_report()
    return {taken_bytes, packed, refused_keys, refused_bytes, refused_hashes}
end

-- Deletes the stale keys of a batch, and lists them. ARGV: stale.lua's, the change feed, groups of keys.
-- With an archive a key's detail is its fingerprint from examine.lua, which must not have changed.
--#include "sweep/stale.lua"
--#include "feed/append.lua"
local STRIDE = STALE_BYTES + 1
local feed, changed = feed_open(ARGV[3]), {}
local records_changes = feed and feed.stream

local function delete_in(group)
    local doomed, doomed_count, droppable, droppable_count, fingerprints = {}, 0, {}, 0, group.details

    local function note_gone(key, stamp)
        if records_changes then changed[#changed + 1] = key end
        if stamp and may_drop_stamp(select(2, unpack_stamp(stamp)), now_ms) then
            droppable_count = droppable_count + 1
            droppable[droppable_count] = key
        end
    end

    local function take(key, stamp, i)
        if fingerprints[i] and dump(key, stamp) ~= fingerprints[i] then return false end
        set_field(STALE_BYTES, bytes_of(key))
        doomed_count = doomed_count + 1
        doomed[doomed_count] = key
        note_gone(key, stamp)
        return true
    end

    each_stale_key(group, STRIDE, take, note_gone)
    if doomed_count > 0 then call('UNLINK', unpack(doomed)) end
    drop_stamps(group.stamps, droppable)
end

-- Where changes cannot be recorded just now, which is while the feed's slot moves, none is made.
local unserved = 0
local moving = each_group(4, feed and delete_in or function(group) unserved = unserved + #group.keys end)
if feed then feed_append(feed, changed) end
return answer(moving + unserved, STRIDE)

-- Drops packed entries that belong to no key. ARGV: the time, and then each hash with its salt and
-- fingerprints. Returns how many entries it dropped, and how many of them had a stamp.
--#include "upstream/prelude.lua"
--#include "lcn/compact.lua"
--#include "lcn/orphans.lua"
local entries, stamps = 0, 0

local function drop(layout, fingerprints)
    local is_orphan, buckets, span = {}, {}, span_of(layout.buckets)
    for at = 1, #fingerprints, 7 do
        local index = struct.unpack('>I7', fingerprints, at) % span
        local field = bucket_field(index < layout.buckets and index or index - span / 2)
        is_orphan[string.sub(fingerprints, at, at + 6)] = true
        buckets[field] = buckets[field] or call('HGET', layout.hash, field) or nil
    end
    local dropped, with_stamp = drop_entries(layout, buckets, function(bucket, at)
        return is_orphan[string.sub(bucket, at, at + 6)] and is_settled(bucket, at)
    end)
    entries, stamps = entries + dropped, stamps + with_stamp
    if dropped > 0 then compact(layout.hash, dropped) end
end

for i = 2, #ARGV, 3 do
    local layout = unchanged_layout(ARGV[i], ARGV[i + 1])
    if layout then drop(layout, ARGV[i + 2]) end
end
return {entries, stamps}

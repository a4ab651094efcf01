-- Lists the packed entries that are old enough to be judged by a walk over the keys; see orphans.c.
-- ARGV: the time before which that is, how many entries to look at, the bucket to go on from, and then each
-- hash with its salt. Returns how many hashes are done, the next bucket, and each hash's fingerprints.
--#include "upstream/prelude.lua"
--#include "lcn/orphans.lua"
local left, index, done, found = tonumber(ARGV[2]), tonumber(ARGV[3]), 0, {}

local function list(layout)
    local fields, fingerprints = {}, {}
    for i = 1, math.min(math.ceil(left / 24), layout.buckets - index) do
        fields[i] = bucket_field(index + i - 1)
    end
    index = index + #fields
    for _, bucket in ipairs(#fields > 0 and call('HMGET', layout.hash, unpack(fields)) or {}) do
        for at = 2, width_of(bucket) and #bucket or 0, width_of(bucket) or 1 do
            if is_settled(bucket, at) then
                fingerprints[#fingerprints + 1] = string.sub(bucket, at, at + 6)
            end
            left = left - 1
        end
    end
    return table.concat(fingerprints)
end

repeat
    local layout = unchanged_layout(ARGV[4 + 2 * done], ARGV[5 + 2 * done])
    found[done + 1], left = layout and list(layout) or '', left - 10
    if layout and index < layout.buckets then break end
    index, done = 0, done + 1
until left <= 0 or not ARGV[4 + 2 * done]
return {done, index, found}

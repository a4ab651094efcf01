-- Reads the groups of keys that batch_encode writes.
--#include "pass/common.lua"

-- Visits each group from ARGV[at] on, unless its slot is moving. Returns how many keys it so left alone.
-- A group's `offset` is the number of keys in the groups before it.
local function each_group(at, visit)
    local left_alone, offset = 0, 0
    while ARGV[at] do
        local key_count, detail_count = tonumber(ARGV[at + 3]), tonumber(ARGV[at + 4])
        local keys_at = at + 5
        local details_at = keys_at + key_count
        if serves(ARGV[at]) then
            visit({
                stamps = ARGV[at],
                queues = ARGV[at + 1],
                limits = ARGV[at + 2],
                keys = {unpack(ARGV, keys_at, details_at - 1)},
                details = {unpack(ARGV, details_at, details_at + detail_count - 1)},
                offset = offset,
            })
        else
            left_alone = left_alone + key_count
        end
        at, offset = details_at + detail_count, offset + key_count
    end
    return left_alone
end

-- Reads the groups of keys that batch_encode writes.
--#include "lifecycle/inspect/common.lua"

-- Visits each group from ARGV[at] on, unless its slot is moving. Returns how many keys it so left alone.
-- A group's `offset` is the number of keys in the groups before it.
local function each_group(at, visit)
    local left_alone, offset = 0, 0
    while ARGV[at] do
        local count = tonumber(ARGV[at + 3])
        local keys_at, details_at, next_at = at + 4, at + 4 + count, at + 4 + 2 * count
        if serves(ARGV[at]) then
            visit({
                stamps = ARGV[at],
                queues = ARGV[at + 1],
                unused_ms = tonumber(ARGV[at + 2]),
                keys = {unpack(ARGV, keys_at, details_at - 1)},
                details = {unpack(ARGV, details_at, next_at - 1)},
                offset = offset,
            })
        else
            left_alone = left_alone + count
        end
        at, offset = next_at, offset + count
    end
    return left_alone
end

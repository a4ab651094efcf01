-- Takes away the stamps of keys that match no-stamp. ARGV holds, for each hash, its name, a number of keys
-- and those keys. Returns how many loose stamps there were.
--#include "stamp/buckets.lua"
local at, removed, failure = 1, 0, nil
while ARGV[at] do
    local last = at + 1 + ARGV[at + 1]
    for first = at + 2, last, MOST_KEYS do
        local keys = {unpack(ARGV, first, math.min(first + MOST_KEYS - 1, last))}
        -- One slot that fails must not keep the others from losing their stamps.
        local worked, outcome = pcall(remove_stamps, ARGV[at], keys)
        if worked then removed = removed + outcome else failure = outcome end
    end
    at = last + 1
end
return failure and {err = type(failure) == 'table' and failure.err or failure} or removed

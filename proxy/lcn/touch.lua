-- Gives the keys that exist one new number. KEYS: the stamps. ARGV: the change feed, the memory, then the
-- keys, which in a Cluster are known to exist. Returns how many it stamped, and how many found no room for a
-- stamp.
--#include "upstream/prelude.lua"
--#include "feed/append.lua"
--#include "pass/common.lua"
local stamps, feed, memory = KEYS[1], feed_open(ARGV[1]), ARGV[2]
local count, withheld, number = 0, 0, nil

local function touch(keys)
    lift_memory_check(stamps)
    number = number or take_number(stamps, now_us)
    local values = read_stamps(stamps, keys)
    for i = 1, #keys do
        -- In a Cluster a write's number may be ahead of this node's clock.
        local last = in_cluster(stamps) and unpack_stamp(values[i]) or 0
        values[i] = pack_stamp(math.max(number, last + 1), now_ms)
    end
    local _, left_out = renew_stamps(stamps, keys, values, memory)
    -- Only an UNSTAMPED sweep can take a key that has no stamp, and that goes by Redis's idle clock.
    if #left_out > 0 then redis.pcall('TOUCH', unpack(left_out)) end
    count, withheld = count + #keys - #left_out, withheld + #left_out
    -- No value changes, so a reader of the feed loses nothing if this cannot be recorded just now.
    if feed then feed_append(feed, keys) end
end

for first = 3, #ARGV, MOST_KEYS do
    local keys = {}
    for i = first, math.min(first + MOST_KEYS - 1, #ARGV) do
        if in_cluster(stamps) or call('EXISTS', ARGV[i]) == 1 then keys[#keys + 1] = ARGV[i] end
    end
    if #keys > 0 then touch(keys) end
end
return {count, withheld}

-- Gives the keys that exist one new number. KEYS: the stamps. ARGV: the change feed, then the keys, which in
-- a Cluster are known to exist. Returns how many it stamped.
--#include "upstream/prelude.lua"
--#include "feed/append.lua"
--#include "pass/common.lua"
local stamps, feed, touched = KEYS[1], feed_open(ARGV[1]), {}
local stamp
for i = 2, #ARGV do
    local key = ARGV[i]
    if in_cluster(stamps) or call('EXISTS', key) == 1 then
        if not stamp then
            lift_memory_check(stamps)
            stamp = pack_stamp(take_number(stamps, now_us), now_ms)
        end
        write_stamps(stamps, {key}, {stamp})
        touched[#touched + 1] = key
    end
end
-- No value changes, so a reader of the feed loses nothing if this cannot be recorded just now.
if feed then feed_append(feed, touched) end
return {#touched}

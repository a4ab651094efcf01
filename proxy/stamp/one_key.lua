-- For a script that writes a key itself, and is too often sent whole to include all of format.lua.
--#include "stamp/buckets.lua"

-- Gives the key a new stamp, or if it is not to have one takes its old one away.
local function restamp_key(stamps, key, stamped, now_ms, clock_us)
    if not stamped then return remove_stamps(stamps, {key}) end
    local last = in_cluster(stamps) and (unpack_stamp(redis.call('HGET', stamps, key)) or 0)
    local lcn = last and math.max(last + 1, clock_us) or take_numbers(stamps, 1)
    redis.call('HSET', stamps, key, pack_stamp(lcn, now_ms))
end

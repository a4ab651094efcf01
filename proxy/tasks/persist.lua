-- Takes any TTL off a partition's keys, and returns how many had one.
--#include "upstream/prelude.lua"
local removed = 0
for _, key in ipairs(KEYS) do
    if not redis.acl_check_cmd('PERSIST', key) then
        return redis.error_reply("NOPERM the proxy's Redis user lacks +persist")
    end
    removed = removed + call('PERSIST', key)
end
return removed

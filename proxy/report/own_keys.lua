-- Counts the proxy's keys in other databases. ARGV: how many databases, their numbers, and the names of the
-- proxy's keys. A Cluster has too many to name, so there they are found only in a small database.
-- Returns each database and its count.
--#include "upstream/prelude.lua"
--#include "base/own_prefix.h"
local SMALL, names_at, counts = 2000, tonumber(ARGV[1]) + 2, {}
for i = 2, names_at - 1 do
    call('SELECT', ARGV[i])
    local count = 0
    if ARGV[names_at] then
        count = call('EXISTS', unpack(ARGV, names_at))
    elseif call('DBSIZE') <= SMALL then
        count = #call('SCAN', 0, 'MATCH', OWN_PREFIX .. '*', 'COUNT', 2 * SMALL)[2]
    end
    counts[#counts + 1] = {tonumber(ARGV[i]), count}
end
return counts

-- Returns the database, and how many of its keys are the proxy's. ARGV: the database and the names
-- of the proxy's keys. A Cluster has too many to name, so there they are found only in a small database.
--#include "upstream/prelude.lua"
--#include "base/own_prefix.h"
local SMALL, count = 2000, 0
if ARGV[2] then
    count = call('EXISTS', unpack(ARGV, 2))
elseif call('DBSIZE') <= SMALL then
    count = #call('SCAN', 0, 'MATCH', OWN_PREFIX .. '*', 'COUNT', 2 * SMALL)[2]
end
return {tonumber(ARGV[1]), count}

-- Whether the census of queues.lua agrees with a partition's sorted sets, and no recount is under way.
--#include "tasks/stored.h"
local function counts_add_up(counts, pending, delivered, dead)
    return #counts == RECOUNTED_AT and math.min(counts[WAITING], counts[RUNNING], counts[RETRYING]) >= 0 and
        counts[SCHEDULED] == call('ZCARD', pending) and counts[BURIED] == call('ZCARD', dead) and
        counts[WAITING] + counts[RUNNING] + counts[RETRYING] == call('ZCARD', delivered)
end

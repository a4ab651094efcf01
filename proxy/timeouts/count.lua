-- TIMEOUT COUNT, for one partition.
--#include "timeouts/context.lua"
return call('ZCARD', PENDING)

-- TIMEOUT COUNT, for one partition.
--#include "timeouts/store/context.lua"
return call('ZCARD', PENDING)

-- The actions of change.lua alone; see inline_set.lua.
--#include "tasks/change.lua"
return run_change(ARGV[1])

-- The actions of changes.lua alone; see inline_set.lua.
--#include "tasks/changes.lua"
return run_change(ARGV[1])

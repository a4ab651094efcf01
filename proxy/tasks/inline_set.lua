-- The action `set` of actions.lua alone. On a client's own connection a script goes as EVAL, whole each time.
--#include "tasks/set.lua"
return run_rows(schedule, load_rows(2))

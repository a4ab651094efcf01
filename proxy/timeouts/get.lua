-- TIMEOUT GET.
--#include "timeouts/rows.lua"
--#include "timeouts/describe.lua"
return run_rows(0, function(task)
    return task and describe(task) or 0
end)

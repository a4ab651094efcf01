-- TIMEOUT SET.
--#include "timeouts/schedule.lua"
return run_rows(SCHEDULE_WORDS, schedule)

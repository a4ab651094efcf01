-- The verdicts of verdict.lua as an enum kept_reason.
--#include "sweep/account.h"
local reasons = {
    stale = KEPT_NOT, written = KEPT_WRITTEN, used = KEPT_USED, last_use = KEPT_LAST_USE,
    unstamped = KEPT_UNSTAMPED, damaged = KEPT_DAMAGED, doubted = KEPT_DOUBTED, idle_clock = KEPT_IDLE_CLOCK,
    queue = KEPT_TASK_QUEUE, pinned = KEPT_PINNED, in_use = KEPT_IN_USE,
}

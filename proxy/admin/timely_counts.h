/* timely_counts.h: counting the tasks in Redis without depending on it: statistics matter most in an outage.
 */
#pragma once

#include "tasks/tasks.h"

typedef void (*timely_counts_done)(void *context, const struct task_counts *counts);

/* Calls `done` once, perhaps before returning; with NULL if Redis is down or takes over a second. */
void timely_counts_read(timely_counts_done done, void *context);

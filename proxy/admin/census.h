/* census.h: counting the tasks in Redis without depending on it: statistics matter most in an outage. */
#pragma once

#include "timeouts/timeouts.h"

typedef void (*census_done)(void *context, const struct timeout_census *census);

/* Calls `done` once, perhaps before returning; with NULL if Redis is down or takes over a second. */
void census_take(census_done done, void *context);

/* census.h: how many tasks Redis holds, over all databases. */
#pragma once

#include <stdint.h>

struct timeout_census {
    int64_t pending;
    int64_t overdue; /* of those pending */
    int64_t unacknowledged;
    int64_t dead;
};

/* Counts the tasks and calls `done` once, never before returning; with NULL if Redis did not answer. */
void timeouts_take_census(void (*done)(void *context, const struct timeout_census *census), void *context);

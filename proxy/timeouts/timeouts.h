/* timeouts.h: the TIMEOUT verb and the dispatcher, as the rest of the program sees them. */
#pragma once

#include "base/histogram.h"

#include <stdbool.h>

/* What this proxy has done. */
struct timeout_stats {
    uint64_t scheduled;
    uint64_t captured;
    uint64_t cancelled;
    uint64_t acknowledged;
    uint64_t dispatched;
    uint64_t redelivered; /* of those dispatched */
    uint64_t died;
    uint64_t dispatch_failures;
    struct histogram lateness;
};

/* What Redis holds, over all databases. */
struct timeout_census {
    int64_t pending;
    int64_t overdue; /* of those pending */
    int64_t unacknowledged;
    int64_t dead;
};

extern struct timeout_stats timeout_stats;

void timeouts_start(void);
/* Starts no further dispatch, for shutdown. */
void timeouts_stop(void);

/* Counts the tasks and calls `done` once, never before returning; with NULL if Redis did not answer. */
void timeouts_take_census(void (*done)(void *context, const struct timeout_census *census), void *context);

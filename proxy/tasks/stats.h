/* stats.h: what this proxy has done with tasks since it started. metrics.c says what each number counts. */
#pragma once

#include "base/histogram.h"

struct timeout_stats {
    uint64_t scheduled;
    uint64_t captured;
    uint64_t cancelled;
    uint64_t acknowledged;
    uint64_t extended;
    uint64_t nacked;
    uint64_t failed;
    uint64_t dispatched;
    uint64_t redelivered; /* of those dispatched */
    uint64_t died;
    uint64_t failed_ticks;
    uint64_t postponed_ticks;
    uint64_t ttls_removed;
    uint64_t dispatch_failures;
    struct histogram lateness;
};

extern struct timeout_stats timeout_stats;

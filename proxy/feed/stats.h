/* stats.h: what the readers and the observer count. */
#pragma once

#include <stdint.h>

struct changes_stats {
    uint64_t reported, stale_cursors, blocked_readers;
    uint64_t observed_masters, observed_keys, observe_gaps;
};

extern struct changes_stats changes_stats;

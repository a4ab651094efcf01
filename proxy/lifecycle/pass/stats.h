/* stats.h: what passes have done, for PROXY STATS and the metrics. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct sweeper_stats {
    uint64_t keys_swept;
    uint64_t stamps_checked;
    uint64_t stamps_dropped; /* of keys that were gone */
    uint64_t stamps_damaged;
    uint64_t keys_archived;
    uint64_t archive_failures;  /* keys kept because the archive could not be written */
    uint64_t archive_too_large; /* keys kept because they were too large to archive */
    uint64_t passes_completed;
    uint64_t passes_failed;
    bool running;
    int64_t last_pass_duration_ms;
    /* By clock_now_us: when background sweeping last took a step, or found that it had none to take. */
    int64_t last_progress_us;
};

extern struct sweeper_stats sweeper_stats;

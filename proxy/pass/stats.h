/* stats.h: what passes have done, for PROXY STATS and the metrics. */
#pragma once

#include "base/buffer.h"

struct sweeper_stats {
    uint64_t keys_swept;
    uint64_t bytes_freed; /* by Redis's estimate */
    uint64_t stamps_checked;
    uint64_t stamps_dropped; /* of keys that were gone */
    uint64_t stamps_damaged;
    uint64_t passes_completed;
    uint64_t passes_failed;
    bool running;
    int64_t last_pass_duration_ms;
    /* By clock_now_us: when background sweeping last took a step, or found that it had none to take. */
    int64_t last_progress_us;
};

extern struct sweeper_stats sweeper_stats;

struct rule_stats {
    struct slice text;
    uint64_t keys_swept;
};

/* Never freed, so a call to Redis can outlast the settings that its rule came from. */
struct rule_stats *rule_stats_of(struct slice text);

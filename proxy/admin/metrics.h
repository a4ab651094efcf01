/* metrics.h: every metric that the proxy reports, named once for both PROXY STATS and /metrics. */
#pragma once

#include "base/metrics.h"
#include "tasks/tasks.h"

struct section {
    const char *name;
    void (*list)(const struct metrics_report *report);
};

extern const struct section metric_sections[];
extern const size_t metric_section_count;

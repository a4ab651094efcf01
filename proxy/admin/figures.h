/* figures.h: every figure that the proxy reports, named once for both PROXY STATS and /metrics. */
#pragma once

#include "base/buffer.h"
#include "timeouts/timeouts.h"

enum figure_type {
    FIGURE_COUNTER,
    FIGURE_GAUGE,
    FIGURE_LABEL,     /* text that takes few values, which no client chooses */
    FIGURE_NOTE,      /* text for people, left out of /metrics */
    FIGURE_HISTOGRAM, /* of microseconds */
};

struct figure {
    enum figure_type type;
    const char *name;
    const char *help;
    double number;
    const char *text;
    const struct histogram *histogram;
};

/* What a section reads from and writes to. */
struct report {
    const struct timeout_census *census; /* NULL if there is none */
    struct buffer *out;
    void (*add)(struct buffer *out, const struct figure *figure);
};

struct section {
    const char *name;
    void (*list)(const struct report *report);
};

extern const struct section figure_sections[];
extern const size_t figure_section_count;

void figures_start(void);
/* NULL while Redis can serve, or else why it cannot. */
const char *figures_upstream_problem(void);

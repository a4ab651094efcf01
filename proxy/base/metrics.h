/* metrics.h: how a part of the program lists its statistics, named once for both PROXY STATS and /metrics. */
#pragma once

#include "base/buffer.h"
#include "base/histogram.h"

enum metric_type {
    METRIC_COUNTER,
    METRIC_GAUGE,
    METRIC_LABEL,     /* text that takes few values, which no client chooses */
    METRIC_NOTE,      /* text for people, left out of /metrics */
    METRIC_HISTOGRAM, /* of microseconds */
};

struct metric {
    enum metric_type type;
    const char *name;
    const char *help;
    double number;
    const char *text;
    const struct histogram *histogram;
    /* For a counter that is split by one label. Its parts are listed in a row, with `index` counting from 0.
     */
    const char *label;
    struct slice label_value; /* any bytes, but different in each part */
    size_t index;
    const int *db; /* if set, a second label */
};

struct metrics_report {
    const void *context; /* for whoever asked */
    struct buffer *out;
    void (*add)(struct buffer *out, const struct metric *metric);
};

/* These add to a variable named `report`. A new metric also needs a line in the manual; a test checks that.
 */
#define METRIC(...) report->add(report->out, &(struct metric){__VA_ARGS__})
#define COUNTER(name, value, help) METRIC(METRIC_COUNTER, name, help, .number = (double)(value))
#define COUNTER_BY(name, label_name, position, text, value, help)                                            \
    METRIC(METRIC_COUNTER, name, help, .number = (double)(value), .label = (label_name),                     \
           .label_value = (text), .index = (position))
#define GAUGE(name, value, help) METRIC(METRIC_GAUGE, name, help, .number = (double)(value))
#define LABEL(name, value, help) METRIC(METRIC_LABEL, name, help, .text = (value))
#define NOTE(name, value) METRIC(METRIC_NOTE, name, .text = (value))
#define HISTOGRAM(name, value, help) METRIC(METRIC_HISTOGRAM, name, help, .histogram = (value))

void metrics_start(void);
/* Since a time by clock_now_us, or since metrics_start if that is later. */
int64_t metrics_seconds_since(int64_t then_us);

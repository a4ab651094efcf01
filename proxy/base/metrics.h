/* metrics.h: the statistics that the program keeps about itself. */
#pragma once

#include "base/buffer.h"

#include <stdint.h>

/* A distribution of microseconds, to within an eighth of each value. Zeroed, it is empty. */

enum {
    HISTOGRAM_BUCKETS = 8 * 36,
};

struct histogram {
    uint64_t count;
    uint64_t sum_us;
    uint64_t buckets[HISTOGRAM_BUCKETS];
};

void histogram_add(struct histogram *histogram, int64_t value_us);
void histogram_merge(struct histogram *into, const struct histogram *from);
/* A value that `percent` of all values do not exceed; 0 if there are none. */
int64_t histogram_percentile(const struct histogram *histogram, double percent);
/* How many values are known not to exceed the bound. */
uint64_t histogram_count_up_to(const struct histogram *histogram, int64_t bound_us);

/* How a part of the program lists its statistics, named once for both PROXY STATS and /metrics. */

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

/* Counters of the request path. Stamping, the sweeper and the dispatcher keep their own. */

struct stats {
    uint64_t connected_clients;
    uint64_t connections_received;
    uint64_t connections_rejected; /* by max-clients or protected mode */
    uint64_t clients_dropped;      /* for exceeding a buffer limit */
    uint64_t protocol_errors;
    uint64_t commands_total;

    uint64_t upstream_connections;
    uint64_t private_connections; /* of those, lent to one client */
    uint64_t upstream_connects;
    uint64_t upstream_failures; /* connections that could not be made, or broke while in use */
    uint64_t cluster_redirects;
};

extern struct stats stats;

/* histogram.h: a distribution of microseconds, to within an eighth of each value. Zeroed, it is empty. */
#pragma once

#include <stdint.h>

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

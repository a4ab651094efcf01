#include "base/metrics.h"

#include "base/loop.h"

/* Values below 16 have a bucket each. Above, every doubling is cut into eight. */
static int bucket_of(uint64_t value)
{
    if (value < 16)
        return (int)value;
    int shift = 60 - __builtin_clzll(value);
    int bucket = shift * 8 + (int)(value >> shift);
    return bucket < HISTOGRAM_BUCKETS ? bucket : HISTOGRAM_BUCKETS - 1;
}

static int64_t largest_in(int bucket)
{
    return bucket < 16 ? bucket : ((int64_t)(bucket % 8 + 9) << (bucket / 8 - 1)) - 1;
}

void histogram_add(struct histogram *histogram, int64_t value_us)
{
    uint64_t value = value_us > 0 ? (uint64_t)value_us : 0;
    histogram->count++;
    histogram->sum_us += value;
    histogram->buckets[bucket_of(value)]++;
}

void histogram_merge(struct histogram *into, const struct histogram *from)
{
    into->count += from->count;
    into->sum_us += from->sum_us;
    for (int i = 0; i < HISTOGRAM_BUCKETS; i++)
        into->buckets[i] += from->buckets[i];
}

int64_t histogram_percentile(const struct histogram *histogram, double percent)
{
    uint64_t seen = 0;
    for (int i = 0; i < HISTOGRAM_BUCKETS; i++) {
        seen += histogram->buckets[i];
        if (seen > 0 && (double)seen * 100 >= (double)histogram->count * percent)
            return largest_in(i);
    }
    return 0;
}

uint64_t histogram_count_up_to(const struct histogram *histogram, int64_t bound_us)
{
    uint64_t seen = 0;
    for (int i = 0; i < HISTOGRAM_BUCKETS && largest_in(i) <= bound_us; i++)
        seen += histogram->buckets[i];
    return seen;
}

struct stats stats;

static int64_t started_us;

void metrics_start(void)
{
    started_us = clock_now_us();
}

int64_t metrics_seconds_since(int64_t then_us)
{
    return (clock_now_us() - (then_us > started_us ? then_us : started_us)) / SECOND_US;
}

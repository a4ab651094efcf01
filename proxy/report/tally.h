/* tally.h: what the report adds up about a set of keys. Zeroed, a tally is empty. */
#pragma once

#include "base/buffer.h"
#include "sweep/key_type.h"

enum {
    BAND_COUNT = 8,            /* of age and of idle time, from the youngest on */
    BAND_UNKNOWN = BAND_COUNT, /* the key has no stamp, or Redis no idle time for it */
    BAND_FIRST_STALE = 5,      /* 30 days, from which the report calls a key stale */
};

struct band {
    const char *label, *short_label;
    int64_t under_seconds;
};

extern const struct band bands[BAND_COUNT];

extern const char *const key_type_names[TYPE_COUNT];

/* One key, as measure.lua found it. Times are -1 if unknown. */
struct measurement {
    int64_t bytes, age_seconds, idle_seconds;
    enum key_type type;
    bool has_ttl, rules_would_delete;
    const char *queue_system; /* that it belongs to, or NULL */
};

struct amount {
    int64_t keys, bytes;
};

struct tally {
    struct amount all, without_ttl, rules_would_free, in_job_queues;
    struct amount by_type[TYPE_COUNT];
    struct amount by_age[BAND_COUNT + 1], by_idle[BAND_COUNT + 1];
};

void tally_add_key(struct tally *tally, const struct measurement *key);
void tally_add(struct tally *tally, const struct tally *more);

/* The keys that nobody has used for 30 days. */
struct amount tally_stale(const struct tally *tally);
/* Whether any key is in a band other than BAND_UNKNOWN. */
bool tally_knows(const struct amount *by_band);

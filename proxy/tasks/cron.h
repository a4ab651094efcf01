/* cron.h: crontab's expressions, on a wall clock that knows nothing of time zones.
 * A wall time is a date and time of day, counted in seconds as if it were UTC. */
#pragma once

#include "base/buffer.h"

enum cron_field {
    CRON_SECOND,
    CRON_MINUTE,
    CRON_HOUR,
    CRON_DAY,
    CRON_MONTH,
    CRON_WEEKDAY,
    CRON_FIELD_COUNT,
};

struct cron {
    uint64_t allowed[CRON_FIELD_COUNT]; /* a bit for each value */
    bool either_day;                    /* a date fits if its day of the month or its weekday does */
};

/* Five fields, six with seconds first, or a name such as @daily. An expression that never fires is refused.
 * On failure `error` says why. */
MUST_CHECK bool cron_parse(struct slice text, struct cron *cron, struct buffer *error);

/* The first wall time that fits, from this one on. */
int64_t cron_next(const struct cron *cron, int64_t wall);

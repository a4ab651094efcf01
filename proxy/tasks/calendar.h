/* calendar.h: when a cron expression fires. cron.c reads expressions and follows them on a wall clock, and
 * calendar.c turns wall times into instants by the system's time zones.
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

/* Each set has a bit for each value. */
struct cron {
    uint64_t allowed[CRON_FIELD_COUNT];
    uint64_t before_last_day; /* L-3, and L as 0 */
    uint64_t nearest_workday; /* 15W, and LW as 0 */
    uint64_t nth_weekday[6];  /* MON#2 at [2], and 1L at [0] */
    bool either_day;          /* a date fits if its day of the month or its weekday does */
};

/* Five fields, six with seconds first, or a name such as @daily. An expression that never fires is refused.
 * So is one that other schedulers read otherwise, unless it `is_stored`. On failure `error` says why. */
MUST_CHECK bool cron_parse(struct slice text, bool is_stored, struct cron *cron, struct buffer *error);
/* The first wall time that fits, from this one on. */
int64_t cron_next(const struct cron *cron, int64_t wall);
bool cron_fits_every_hour(const struct cron *cron);

struct calendar {
    struct slice expression;
    struct slice zone; /* without data, UTC */
    bool is_stored;    /* in a task, which goes on even if a new one would be refused */
};

enum calendar_result {
    CALENDAR_FOUND,
    CALENDAR_INVALID,    /* the expression or the zone */
    CALENDAR_UNREADABLE, /* the zone's file, for now */
};

/* For a new calendar: moves a leading CRON_TZ= to the zone, and names the zone if none was given. Here and
 * below, `error` gets an error reply's text. */
MUST_CHECK bool calendar_settle_zone(struct calendar *calendar, struct buffer *error);
/* Finds the first tick after a time, both in Unix milliseconds. */
enum calendar_result calendar_next_tick(const struct calendar *calendar, int64_t after_ms, int64_t *tick_ms,
                                        struct buffer *error);

/* calendar.h: when a cron expression fires in a time zone, by the system's zone database. */
#pragma once

#include "base/buffer.h"

#define CALENDAR_DEFAULT_ZONE SLICE("UTC")

enum calendar_result {
    CALENDAR_FOUND,
    CALENDAR_INVALID,    /* the expression or the zone */
    CALENDAR_UNREADABLE, /* the zone's file, for now */
};

/* Finds the first tick after a time, both in Unix milliseconds. A wall time that the zone skips fires at the
 * end of the gap, and one that it repeats fires the first time only. On failure `error` is an error reply's
 * text. */
enum calendar_result calendar_next_tick(struct slice expression, struct slice zone, int64_t after_ms,
                                        int64_t *tick_ms, struct buffer *error);

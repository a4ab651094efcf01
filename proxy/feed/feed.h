/* feed.h: the change feed, which tells a reader which keys have changed since it last asked.
 *
 * A stamp is visible before its write, so a reader that followed stamps could fetch the old value and never
 * hear of the new one. So the names of changed keys are appended to a stream after the change, and a write is
 * acknowledged only then. A cursor is a place in each of a database's streams. Whenever the streams cannot be
 * continued, as after a flush, the feed starts anew and its cursors go stale: it never skips in silence.
 *
 *     feed.c       records the names of changed keys
 *     registry.c   tells every proxy whether the feed is on, and which streams it has
 *     streams.c    makes, checks and trims the streams; format.lua says what is in them
 *     reader.c     LCN CHANGES: cursors, and waiting for changes
 *     page.c       collects one reply from the streams
 *     observer.c   learns of changes that no command shows
 *
 * Names are passed as RESP bulk strings, one after another, which is also how they are stored. */
#pragma once

#include "base/metrics.h"
#include "upstream/control.h"

void feed_start(void);
void feed_stop(void);
/* Periodic: sends nothing unless a setting, a stream's age or a master's facts call for it. */
void feed_tend(void);
void feed_list_metrics(const struct metrics_report *report);

/* Whether the database has a feed, by this proxy's copy of the registry. */
bool feed_is_on(int db);
/* To be asked when a change has been made: whether it may be acknowledged without feed_record. */
bool feed_ignores(int db);

/* `error` is NULL if all went well. */
typedef void (*feed_done)(void *context, const char *error);

/* Records keys that have changed in this slot, with all others of this loop turn, on the control connection.
 * `done` runs once they are in the feed or there is none, and never before this returns. */
void feed_record(int db, int slot, struct slice names, feed_done done, void *context);
/* Adds the argument for feed_open in append.lua, for a script that will run on this node. */
void feed_add_argument(struct words *words, const struct node *node, int db);

/* Calls back once the changes that this master made so far are stamped, or at once if nothing is observed or
 * another proxy does it. An error says that they cannot be, so that a stamp may be older than its key. */
void observer_drain(struct node *master, feed_done done, void *context);
/* The Unix time in milliseconds since which any proxy has observed the key without a gap, or 0. */
int64_t feed_observed_since_ms(struct slice key);

/* holds.h: reasons not to delete, each with its cause, and LCN RESUME.
 *
 * The first three stop all deleting by rules until LCN RESUME. They are entries of the shared state, so they
 * bind every proxy and outlive each. The other two hold only UNUSED-FOR, in commands too, and end by
 * themselves. Each proxy works those out from what it knows of the servers (idle_clock.h, replicas.h). */
#pragma once

#include "base/metrics.h"
#include "settings/rule.h"
#include "upstream/node.h"

enum hold_cause {
    HOLD_STOP,
    HOLD_MAX_DELETES,
    HOLD_ABSENCE, /* the rules had not run for longer than sweep-hold-after */
    HOLD_IDLE_CLOCK,
    HOLD_REPLICA,
    HOLD_CAUSE_COUNT,
};

/* `error` is NULL on success. It never runs before the call returns. */
typedef void (*holds_done)(void *context, const char *error);

void holds_start(void);
/* Periodic: stores what has yet to be stored. It sends nothing while there is nothing new. */
void holds_tend(void);

/* Reads the shared state and looks at every master and replica. It writes nothing. Call it before a pass or a
 * command judges keys. */
void holds_refresh(holds_done done, void *context);
/* Stops deleting by rules: here at once, and on other proxies when it is stored. `done` may be NULL. */
void holds_place(enum hold_cause cause, const char *why, holds_done done, void *context);
/* Says that the background pass begins or ends. While it runs, the rules count as having just run. */
void holds_note_rules_running(bool running);

bool holds_rules_are_stopped(void);
/* NULL, or why this Redis cannot judge the conditions at all. */
const char *holds_refusal(const struct conditions *conditions);
/* Whether UNUSED-FOR with this duration is held on the master, or with NULL on any. If so and `why` is not
 * NULL, it appends why and until when. */
bool holds_unused_for(struct node *master, int db, int64_t unused_for_ms, struct buffer *why);

/* Appends why the rules are stopped. */
void holds_describe_stop(struct buffer *out);
/* Appends all that holds deleting back, which may be nothing. */
void holds_describe(struct buffer *out);
/* Gives each sentence that a report or a plan by these conditions should carry, on what the idle times and
 * the stamps cannot show. Without conditions it speaks of idle times of any length. */
void holds_list_caveats(int db, const struct conditions *conditions,
                        void (*add)(void *context, const char *sentence), void *context);

void holds_list_metrics(const struct metrics_report *report);

/* For this folder */

/* Whether the hold of the idle clock, or of a replica, keeps a rule in force from deleting. */
bool holds_keep_unused_for(enum hold_cause cause);
void holds_write_date(int64_t unix_ms, struct buffer *out);
/* A proxy that deletes may store what it knows, even if it has no rule and makes no stamps. */
void holds_note_deleting(void);
void holds_note_awaiting_save(bool begins);

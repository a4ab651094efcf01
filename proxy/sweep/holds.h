/* holds.h: stored reasons not to delete.
 *
 * There are two kinds. A stop ends all deleting by rules until LCN RESUME: sweep-max-deletes was reached, or
 * the rules had not run for too long. An idle hold keeps UNUSED-FOR from a master whose idle clock has been
 * right for less than the duration asked (idle_clock.h), and so ends by itself.
 *
 * Both are in one record in Redis (holds.lua), so they bind every proxy and outlive each. It is a note beside
 * the stamps of every database, in a Cluster beside those of slot 0. The functions here answer from this
 * proxy's copy, which is renewed every second and before each pass or command that depends on it. */
#pragma once

#include "base/buffer.h"

/* `error` is NULL if the copy is now current. */
typedef void (*holds_done)(void *context, const char *error);

void holds_start(void);

/* Asks every master who it is, and reads the record. `done` never runs before this returns. */
void holds_refresh(holds_done done, void *context);
/* The same, and ends every hold. */
void holds_resume(holds_done done, void *context);
/* Stops deleting by rules: here at once, and on other proxies when it is stored. `done` may be NULL. */
void holds_stop_rules(const char *why, holds_done done, void *context);
/* Says that the background pass begins or ends. While it runs, the record says that the rules have just run.
 */
void holds_note_rules_running(bool running);

bool holds_rules_are_stopped(void);
/* How many holds keep a rule in force from deleting. */
int holds_count(void);

/* These append a sentence that says why and until when. */
void holds_describe_stop(struct buffer *out);
void holds_describe_idle(int64_t unused_for_ms, struct buffer *out);
/* Appends all that holds deleting back, which may be nothing. */
void holds_describe(struct buffer *out);

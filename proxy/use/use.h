/* use.h: knowing of every use of a key, so that no sweep takes one that is alive.
 *
 * Only Redis's idle clock knows of clients that go past the proxies, and it is fragile. This folder makes
 * up for each of its faults:
 *
 *     idle_clock.h   it starts anew after a restart or a failover, and holds garbage after an LFU policy
 *     last_use.h     so a last use is stored for keys under a rule, which also outlasts the clock's wrap
 *     replicas.h     each replica has a clock of its own
 *     reads.h        it stands still during a save, and misses EXISTS and blocked readers
 *     bypass.h       a stamp, in turn, misses scripts and direct clients; then the clock says what they may
 * have written look.h         feeds those from the servers, and use.c from the commands that pass through
 *     holds.h        when too little is known, or an operator says so, deleting is held
 *
 * What is known of a server goes into a key's limits as terms, and limits.lua applies those in the script
 * that deletes. What only a replica or this proxy knows of the key is asked just before. */
#pragma once

#include "pass/walk.h"
#include "use/replicas.h"

void use_start(void);
/* Periodic, and before keys are judged: counts the streams that blocked readers wait on as used now. The keys
 * of other blocking commands do not exist while they wait. */
void use_note_blocked_readers(void);
/* To be asked once the last client has gone, until it is true: stores the uses that this proxy alone knows.
 */
bool use_is_stopped(void);

/* Completes a key's limits. A rehearsal looks past an idle-clock hold, to show what LCN RESUME would let go.
 */
void use_add_terms(struct limits *limits, struct node *master, int db, struct slice key, bool rehearses);

/* Whether the limits of any row ask for an idle time. */
bool use_matters(const struct batch *keys);
/* Both raise each row's `used_ms`, set its `use` by its limits, and may go on before they return.
 * This one is for looking, and does without a replica that cannot be asked. */
void use_ask(struct node *master, int db, struct batch *keys, enum replica_reading reading,
             loop_callback done, void *context);
/* This one comes before each delete, whatever the limits, which must then be completed anew. It fails the
 * step if a replica cannot be asked, and may wait for a save to end. */
void use_confirm(struct walk *walk, struct batch *keys, walk_action then);

/* bypass.h: whether a key could have been written without a stamp: by a script that did not declare it, or by
 * a client that goes to Redis past the proxies.
 *
 * CLIENT LIST shows the direct clients that stay, and when each last sent a command. Those that came and went
 * show only in total_connections_received, from which the proxy takes away all that it can explain. Proxies,
 * replicas and sentinels are no such clients. The list is read only when the counts in INFO have changed, and
 * during a sweep. A proxy that stamps stores its last count, so that one which starts later can go on from
 * it. */
#pragma once

#include "resp/value.h"
#include "upstream/node.h"

#define BYPASS_SECTION "clients" /* of the shared state */

void bypass_note_script(void);
/* For each command with COMMAND_SETS_INTEGER that this proxy sends. */
void bypass_note_own_set(struct slice key);
/* Takes a master's INFO. */
void bypass_see_master(struct node *master, struct slice info);
/* Takes the reply to CLIENT LIST, and the INFO that was asked for just behind it. */
void bypass_see_clients(struct node *master, const redisReply *list, struct slice info);

/* Whether the list may be read now. Reading it takes Redis a microsecond for each client. */
bool bypass_may_list(struct node *master);
/* Whether it should be, although no pass needs it. */
bool bypass_wants_list(struct node *master);

/* The latest time at which a write could have gone unstamped, in Unix milliseconds, or 0. */
int64_t bypass_doubted_until_ms(void);
/* The same for direct clients alone. */
int64_t bypass_direct_ms(void);
/* In Redis 7 a key that holds a small integer has no clock of its own to show a write. But only a few
 * commands make such a write, and this is the latest time at which one may have run that this proxy did not
 * send. */
int64_t bypass_integers_doubted_until_ms(struct node *master);
/* Whether other proxies use the master, or may. */
bool bypass_has_other_proxies(struct node *master);
/* Whether a direct client is blocked on a stream of this database. Redis does not say on which. */
bool bypass_awaits_stream(struct node *master, int db);

/* monitor.h: watching the servers. Only the first part is for other folders. */
#pragma once

#include "upstream/node.h"

/* monitor.c: the periodic work that keeps facts.h and topology.h true, and connections alive. */

/* Makes the first nodes from the settings, and starts watching them. */
void monitor_start(void);
/* Periodic: ends overdue calls, follows Sentinel and the slots, and starts the health checks that are due. */
void monitor_tick(void);

/* Checks the masters' health now, as after a CONFIG SET. */
void monitor_check_now(void);
/* The same, and calls back later, once each live master has had a check that began after this call. */
void monitor_check_then(void (*done)(void *context), void *context);

/* The rights that the self-check has found missing on some master, as ACL SETUSER spells them, or NULL. */
const char *monitor_missing_rights(void);

/* health_check.c: reading each master's facts, and judging whether Redis can be used. */

/* Starts the checks that are due, and fails those that are late. */
void health_check_tick(void);
/* Checks each master now, or again as soon as its running check is over. */
void health_check_hurry(void);
/* Calls back once each live master has had a check that began after this call. */
void health_check_await(void (*done)(void *context), void *context);

/* discovery.c: keeping up with a Cluster's slots.
 *
 * A slot refresh asks one node for all slots, and every master for those it is moving. No refresh waits for
 * an earlier one, so a silent node delays nothing. What is learnt goes to topology.h. */

/* Asks a configured node that has said it is in a Cluster. `answered` runs after each answer until one has
 * named the slots. */
void discovery_start(struct node *seed, void (*answered)(void));
/* Why the last answer named no slots, as an error's text; else empty. */
const char *discovery_problem(void);
/* Refreshes once a second, and at every tick while the topology is in doubt. */
void discovery_tick(void);

/* sentinel.c: following the master that Sentinel names.
 *
 * Every sentinel is asked, so none that is down or slow delays a failover: once a second at rest, and at
 * every tick after it has published an event, or while the master is in trouble. Where they disagree, the
 * higher configuration epoch wins. No server is used before it has itself said that it is a master. */

/* Keeps moving `node` to the master's address. */
void sentinel_follow(struct node *node);
void sentinel_tick(void);
/* Until a master is known or every sentinel has failed to name one, clients wait instead of being refused. */
bool sentinel_is_in_first_round(void);

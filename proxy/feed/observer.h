/* observer.h: learning of changes that the proxy cannot see in a command, for the prefixes in `observe`.
 *
 * For each master, the proxy that holds its observer lock keeps a connection with CLIENT TRACKING in
 * broadcast mode, on which Redis names every changed key. observed.h stamps those keys and records them in
 * the feed. Redis keeps nothing for a connection that is down, so each break is a gap, which is counted and
 * logged. */
#pragma once

#include "feed/observed.h"
#include "upstream/node.h"

void observer_start(void);
/* Gives up the locks, so that another proxy takes over soon. */
void observer_stop(void);

/* Calls back once the changes that this master made so far are stamped, or at once if nothing is observed or
 * another proxy does it. An error says that they cannot be, so that a stamp may be older than its key. */
void observer_drain(struct node *master, observed_done done, void *context);

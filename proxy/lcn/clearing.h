/* clearing.h: removing dead stamps, which are those of keys that have expired, been evicted or been deleted.
 *
 * While a database changes, a few of its stamps are sampled every second. If many are dead, a walk (scrub.h)
 * goes through them all. The few that this leaves are dropped by the background sweep. */
#pragma once

#include "upstream/node.h"

void clearing_start(void);
void clearing_stop(void);

/* For the background sweep of a database that has no rule: whether to look for dead stamps in it this time.
 * A large one is walked only after it has changed, and the more rarely the larger it is. */
bool clearing_wants_full_walk(struct node *node, int db, int64_t stamp_count);

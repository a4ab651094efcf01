/* sentinel.h: following the master that Sentinel names.
 *
 * Every sentinel is asked, so none that is down or slow delays a failover: once a second at rest, and at
 * every tick after it has published an event, or while the master is in trouble. Where they disagree, the
 * higher configuration epoch wins. No server is used before it has itself said that it is a master. */
#pragma once

#include "upstream/node.h"

/* Keeps moving `node` to the master's address. */
void sentinel_follow(struct node *node);
void sentinel_tick(void);
/* Until a master is known or every sentinel has failed to name one, clients wait instead of being refused. */
bool sentinel_is_in_first_round(void);

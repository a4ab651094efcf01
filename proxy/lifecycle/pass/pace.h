/* pace.h: keeps the passes that nobody waits for, together, within sweep-time-percent of each node's time. */
#pragma once

#include "upstream/node.h"

/* Accounts for a call that has just been answered. Its whole round trip counts as Redis's time. */
void pace_charge(const struct node *node, int64_t sent_at_us);
int64_t pace_pause_us(const struct node *node);

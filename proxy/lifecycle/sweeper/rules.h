/* rules.h: which keys a sweep may delete. The settings are read afresh each time, so a change binds a running
 * pass from its next call on; the thresholds always come from the marks that the pass started with. */
#pragma once

#include "lifecycle/pass/walk.h"
#include "settings/settings.h"

/* Limits that every key which the walk could delete meets. */
struct limits rules_widest_limits(const struct walk *walk);
/* Removes the keys that must stay, and tells the others how long they must have been idle. Each row's detail
 * must start with its stamp. */
void rules_apply(const struct walk *walk, struct batch *keys);

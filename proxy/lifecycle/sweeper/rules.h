/* rules.h: which keys a sweep may delete. The settings are read afresh each time, so a change binds a running
 * pass from its next call on; the thresholds always come from the marks that the pass started with. */
#pragma once

#include "lifecycle/pass/walk.h"
#include "settings/settings.h"

/* Limits that every key which the walk could delete meets. */
struct limits rules_widest_limits(const struct walk *walk);
/* Removes the keys that no condition applies to, and gives each of the others its limits. */
void rules_apply(const struct walk *walk, struct batch *keys);

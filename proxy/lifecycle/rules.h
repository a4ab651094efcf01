/* rules.h: which keys a sweep may delete. The settings are read afresh each time, so a change binds a running
 * pass from its next call on; the thresholds always come from the marks that the pass started with. */
#pragma once

#include "lifecycle/walk.h"
#include "settings/settings.h"

/* Limits that every key which the walk could delete meets. */
struct limits rules_widest_limits(const struct walk *walk);
/* Removes the keys that must stay, and tells the others how long they must have been idle. */
void rules_apply(const struct walk *walk, struct batch *keys);

/* Warns of rules that can do nothing now, or more than was probably meant; once until they are forgotten. */
void rules_warn(const struct marks *marks, int db);
void rules_forget_warnings(void);
/* Refuses settings that bring in a rule which this Redis cannot judge. */
bool rules_check(const struct settings *candidate, struct buffer *error);

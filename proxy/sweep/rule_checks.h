/* rule_checks.h: telling the operator of rules that can do nothing, or more than was probably meant. */
#pragma once

#include "pass/snapshot.h"
#include "settings/settings.h"

/* For each new set of rules: warns of durations that look like slips. */
void rule_checks_begin(void);
/* Logs each kind of warning once for a set of rules. */
void rule_checks_warn(const struct snapshot *snapshot, int db);
/* A rule that this Redis cannot judge means that sweeping does not work. */
void rule_checks_report_health(void);

/* Refuses settings that bring in a rule which this Redis cannot judge. */
bool rule_checks_accept(const struct settings *candidate, struct buffer *error);

/* changes.h: LCN CHANGES, which reads the change feed, and the observer, which adds to it. */
#pragma once

#include "base/metrics.h"
#include "verb/verb.h"

void changes_start(void);
void changes_stop(void);
void changes_metrics(const struct metrics_report *report);

void lcn_changes(struct request *request);

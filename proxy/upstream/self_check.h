/* self_check.h: whether a master has the commands that the proxy's jobs need, and lets the proxy run them.
 * What is missing goes to base/health.h. A server that cannot be asked keeps its last verdict, and being full
 * or a replica is no finding. */
#pragma once

#include "base/gather.h"
#include "base/health.h"
#include "upstream/node.h"

struct self_check {
    struct node *node;
    struct health_source sources[HEALTH_JOB_COUNT];
    struct gather *answers;
};

/* Counts as one of `answers`. One at a time. */
void self_check_run(struct self_check *check, struct gather *answers);
/* Withdraws the findings about a node that is no longer used. */
void self_check_forget(struct self_check *check);

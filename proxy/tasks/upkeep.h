/* upkeep.h: watches for two things that would harm the stored tasks: a TTL on their keys, which a clean-up
 * script may give every key and which is taken off again, and a partition that grows too large to migrate. */
#pragma once

#include "upstream/control.h"

/* For survey_node. */
extern struct script upkeep_script;
void upkeep_take(const redisReply *reply);

/* In a Cluster, the size of the largest partition as a share of what MIGRATE can move. */
double upkeep_partition_fill(void);

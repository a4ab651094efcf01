/* survey.h: reading every partition of a server, in all its databases, on the probe connection. */
#pragma once

#include "tasks/partition.h"

/* Asks which databases have keys, and then runs the script, which includes survey.lua. `done` gets the
 * script's reply or either call's error. */
void survey_node(struct node *node, struct script *script, control_done done, void *context);
/* The partition of a row in such a reply, which starts with its database and slot. */
struct partition *survey_partition(const redisReply *row);

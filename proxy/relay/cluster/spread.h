/* spread.h: the commands without keys that concern more than one node. */
#pragma once

#include "relay/cluster/parts.h"

/* False if any one node can serve the command. */
bool spread_start(struct request *request);

/* Sends the command as it is to every master. */
void spread_to_masters(struct request *request, parts_merge merge);

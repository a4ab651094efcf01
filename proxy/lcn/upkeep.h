/* upkeep.h: the proxy's care for the stamps that are stored; upkeep.c says how it works. */
#pragma once

#include "upstream/node.h"

void upkeep_start(void);
/* Starts no further pass, for a shutdown. */
void upkeep_stop(void);
/* Periodic: decides from the master's health check what is worth doing. */
void upkeep_tend(struct node *master);
/* Periodic: the same for each master that it has not been called for. */
void upkeep_meet_masters(void);

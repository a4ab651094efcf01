/* discovery.h: keeping up with a Cluster's slots.
 *
 * A slot refresh asks one node for all slots, and every master for those it is moving. No refresh waits for
 * an earlier one, so a silent node delays nothing. What is learnt goes to topology.h. */
#pragma once

#include "upstream/node.h"

/* Asks a configured node that has said it is in a Cluster. `answered` runs after each answer until one has
 * named the slots. */
void discovery_start(struct node *seed, void (*answered)(void));
/* Why the last answer named no slots, as an error's text; else empty. */
const char *discovery_problem(void);
/* Refreshes once a second, and at every tick while the topology is in doubt. */
void discovery_tick(void);

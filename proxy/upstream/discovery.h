/* discovery.h: keeping up with a Cluster's slots.
 *
 * Each look asks one node for all slots, and every master for those it is moving. No look waits for an
 * earlier one, so a silent node delays nothing. What is learnt goes to topology.h. */
#pragma once

#include "upstream/node.h"

/* `done` runs after the next answer, with NULL if that named the slots. */
void discovery_start(struct node *seed, void (*done)(const char *error));
/* Brings the next look forward. */
void discovery_hurry(void);
bool discovery_saw_migration(int slot);

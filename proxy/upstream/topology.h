/* topology.h: the one place that decides which server a key goes to. A standalone server, or the master that
 * Sentinel names, is the case of one node that has every key. */
#pragma once

#include "resp/value.h"
#include "upstream/node.h"
#include "upstream/slot.h"

/* Makes the first node from the settings, and starts asking the sentinels if there are any. */
void topology_start(void);

bool topology_is_cluster(void);
/* NO_SLOT outside a Cluster. */
int topology_slot(struct slice key);
/* Never NULL. NO_SLOT, or a slot that nobody serves, gives the home node: if possible a reachable one. */
struct node *topology_node(int slot);
size_t topology_master_count(void);
/* In an order that stays the same while the set of masters does. */
struct node *topology_master(size_t index);
/* The lowest slot that the master serves, or NO_SLOT. */
int topology_first_slot(const struct node *master);
/* A hash of which node has which slot, the same in every proxy. */
uint64_t topology_layout_mark(void);
/* Whether, at the last look, the slot was being moved between nodes. */
bool topology_slot_is_migrating(int slot);
/* Rises whenever any slot gets another node. */
uint64_t topology_epoch(void);

/* Says that the first node is part of a Cluster. `done` runs once the slots are known, or with an error. */
void topology_discover_cluster(void (*done)(const char *error));
/* Asks for a fresh look at the slots soon; cheap to call often. */
void topology_doubt(void);
/* Takes what a look found: a node or NULL for each slot. */
void topology_set_owners(struct node *const *owners);

enum redirect_kind {
    REDIRECT_NONE,
    REDIRECT_MOVED,
    REDIRECT_ASK,
    REDIRECT_LATER, /* TRYAGAIN or CLUSTERDOWN: the command did not run, and may shortly */
};

/* Whether an error's text says that the command did not run because of where its slot is. */
bool topology_is_redirect(struct slice error);
/* Reads an error's text as `from` sent it. MOVED and ASK set `to`, and MOVED corrects the slot's node. */
enum redirect_kind topology_redirect(struct node *from, struct slice error, struct node **to);

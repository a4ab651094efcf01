/* topology.h: the one place that decides which server a key goes to. A standalone server, or the master that
 * Sentinel names, is the case of one node that has every key. The home node takes what has no key. */
#pragma once

#include "base/buffer.h"
#include "resp/value.h"
#include "upstream/node.h"

/* Redis Cluster's hash slots. */

enum {
    SLOT_COUNT = 16384,
    NO_SLOT = -1, /* of a command without keys, and of everything outside a Cluster */
};

static inline bool slot_is_valid(int64_t number)
{
    return number >= 0 && number < SLOT_COUNT;
}

int slot_of_key(struct slice key);
/* A short text that hashes to this slot. It is part of stored key names, so it must never change. */
const char *slot_tag(int slot);

/* Nodes */

bool topology_is_cluster(void);
/* NO_SLOT outside a Cluster. */
int topology_slot(struct slice key);
/* Never NULL. NO_SLOT, or a slot that nobody serves, gives the home node: if possible a live master. */
struct node *topology_node(int slot);
size_t topology_master_count(void);
/* In an order that stays the same while the set of masters does. */
struct node *topology_master(size_t index);
bool topology_is_master(const struct node *node);
/* The lowest slot that the master serves, or NO_SLOT. */
int topology_first_slot(const struct node *master);
/* A hash of which node has which slot, the same in every proxy. */
uint64_t topology_layout_mark(void);
/* Whether, at the last slot refresh, the slot was being moved between nodes. */
bool topology_slot_is_migrating(int slot);
/* Rises whenever any slot gets another node. */
uint64_t topology_epoch(void);
/* Rises whenever a node becomes a master, so in a Cluster it is never 0. */
uint64_t topology_arrivals(void);
/* Asks for a slot refresh soon; cheap to call often. */
void topology_doubt(void);

/* For those who find out: redirect.c, and the files of monitor.h. */

/* Makes the seeds, which are the nodes that the settings name. Under Sentinel there is one, the master. */
void topology_start(void);
size_t topology_seed_count(void);
struct node *topology_seed(size_t index);
/* Whether a refresh was asked for since this was last called. */
bool topology_take_doubt(void);
/* The node that `from` means by this host and port in a redirect, or NULL if that cannot be told. */
struct node *topology_named_node(const struct node *from, struct slice host, int64_t port);
void topology_set_owner(int slot, struct node *owner);
/* Takes a node or NULL for each slot. */
void topology_set_owners(struct node *const *owners);
/* Takes a bit for each slot. */
void topology_set_migrating(const uint8_t slots[SLOT_COUNT / 8]);

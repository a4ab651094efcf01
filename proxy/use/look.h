/* look.h: bringing up to date what this folder knows of a master: its clock, its saves, its clients and its
 * replicas. The periodic health check gives the first two for nothing, but may be a second old. */
#pragma once

#include "upstream/node.h"

enum look_at {
    LOOK_AT_CLIENTS = 1 << 0,
    LOOK_AT_REPLICAS = 1 << 1,
    LOOK_AFRESH = 1 << 2, /* even if the last look was a moment ago */
};

/* `error` is NULL if the master has answered. It may run before look_at returns. */
typedef void (*look_done)(void *context, const char *error);

/* `done` may be NULL. */
void look_at(struct node *master, unsigned what, look_done done, void *context);
/* Periodic: takes the INFO of the master's health check. */
void look_at_facts(struct node *master);
/* Periodic: lists the clients of those masters whose counts have changed. */
void look_at_changed_clients(void);

/* node.h: one Redis server. Nodes are never freed, so a pointer to one may be kept across callbacks. */
#pragma once

#include "settings/address.h"

struct node {
    /* Under Sentinel the address changes with the master, and has no host until one is known. */
    struct address address;
    char name[ADDRESS_TEXT_SIZE];

    /* After a failure to connect, new connections fail at once until retry_at_us. */
    int failures;
    int64_t retry_at_us;
    char last_error[128];

    /* When its last connection was lost, or when it answered again after that. 0 once it is known to serve:
     * see relay/forward/outage.c. */
    int64_t away_since_us;

    int64_t heard_us; /* when bytes last came from it */
    bool is_silent;   /* it owes a reply and has sent nothing for a while, as when it hangs */

    int64_t connects;                    /* how many connections have reached it */
    struct connection *connections;      /* all that are open or opening */
    struct control_channel *channels[2]; /* see control.c */
    struct attached_state *states;       /* see node_state */
    struct node *next;
};

/* What one part of the program knows about each node. Its address tells it from other kinds. */
struct node_state_kind {
    size_t size;
    void (*init)(void *state, struct node *node); /* may be NULL */
};

/* The node's state of this kind, which starts zeroed and lasts for ever. */
void *node_state(struct node *node, const struct node_state_kind *kind) __attribute__((returns_nonnull));

/* The node at this address, made if new. */
struct node *node_at(const struct address *address);
/* Gives the node another address. Close its connections as well: connection_close_all. */
void node_move(struct node *node, const struct address *address);
/* The address of a server as `from` names it, where no host means its own. False if that is no address. */
MUST_CHECK bool node_announced_address(const struct node *from, struct slice host, int64_t port,
                                       struct address *address);
/* The first of all nodes ever known, linked by `next`. */
struct node *node_first(void);

/* Neither silent nor refusing connections. */
static inline bool node_is_live(const struct node *node)
{
    return node->failures == 0 && !node->is_silent;
}

void node_note_failure(struct node *node, const char *error);
void node_note_success(struct node *node);
bool node_is_backing_off(const struct node *node);

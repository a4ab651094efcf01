#include "upstream/node.h"

#include "base/log.h"
#include "base/loop.h"

#include <stdio.h>
#include <utlist.h>

enum {
    FIRST_BACKOFF_US = 20 * MILLISECOND_US,
    MOST_DOUBLINGS = 3, /* clients may be waiting, and a refused connection costs little */
};

struct attached_state {
    const struct node_state_kind *kind;
    struct attached_state *next;
    max_align_t state[];
};

static struct node *nodes;

void *node_state(struct node *node, const struct node_state_kind *kind)
{
    /* Every write asks for the same few kinds, so the one that is asked for moves to the front. */
    for (struct attached_state **link = &node->states, *found; (found = *link); link = &found->next) {
        if (found->kind == kind) {
            *link = found->next;
            LL_PREPEND(node->states, found);
            return found->state;
        }
    }
    struct attached_state *attached = alloc_zeroed(sizeof *attached + kind->size);
    attached->kind = kind;
    LL_APPEND(node->states, attached);
    if (kind->init)
        kind->init(attached->state, node);
    return attached->state;
}

struct node *node_at(const struct address *address)
{
    struct node *node;
    LL_FOREACH (nodes, node)
        if (address_equal(&node->address, address))
            return node;
    node = alloc_zeroed(sizeof *node);
    node_move(node, address);
    LL_APPEND(nodes, node);
    return node;
}

void node_move(struct node *node, const struct address *address)
{
    if (node->address.host[0] || node->away_since_us)
        node->away_since_us = clock_now_us();
    node->address = *address;
    if (address->host[0])
        address_format(address, node->name);
    else
        (void)snprintf(node->name, sizeof node->name, "an address not yet known");
    node->failures = 0;
    node->retry_at_us = 0;
    node->is_silent = false;
}

bool node_announced_address(const struct node *from, struct slice host, int64_t port, struct address *address)
{
    if (port <= 0 || port > UINT16_MAX || host.size >= sizeof address->host || slice_is(host, "?"))
        return false;
    *address = from->address;
    if (host.size > 0) {
        *address = (struct address){.tls = from->address.tls};
        memcpy(address->host, host.data, host.size);
    }
    address->port = address->is_unix ? 0 : (int)port;
    return true;
}

struct node *node_first(void)
{
    return nodes;
}

void node_note_failure(struct node *node, const char *error)
{
    /* Connections that were tried together count as one failure. */
    if (node_is_backing_off(node))
        return;
    if (node->failures == 0)
        log_warning("cannot connect to %s: %s", node->name, error);
    int doublings = node->failures < MOST_DOUBLINGS ? node->failures : MOST_DOUBLINGS;
    node->failures = doublings + 1;
    node->retry_at_us = clock_now_us() + ((int64_t)FIRST_BACKOFF_US << doublings);
    (void)snprintf(node->last_error, sizeof node->last_error, "%s", error);
}

void node_note_success(struct node *node)
{
    if (node->failures > 0 && node->away_since_us) {
        log_info("connected to %s again", node->name);
        node->away_since_us = clock_now_us();
    }
    node->is_silent = false;
    node->failures = 0;
    node->retry_at_us = 0;
}

bool node_is_backing_off(const struct node *node)
{
    return clock_now_us() < node->retry_at_us;
}

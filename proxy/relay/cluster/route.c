#include "relay/cluster/cluster.h"

#include "relay/cluster/parts.h"
#include "relay/forward/forward.h"
#include "relay/pool/dedicated.h"
#include "upstream/topology.h"

#include <stdlib.h>

enum {
    CLAIM_BITS = 8192,
};

/* While a slot moves, a command with several keys may be told to try again while a later command on one of
 * them runs. So such a command claims its keys, by their hashes, until the client's queue is empty. */
struct claims {
    uint8_t used[CLAIM_BITS / 8], written[CLAIM_BITS / 8];
};

static unsigned bit_of(struct slice key)
{
    unsigned hash;
    HASH_VALUE(key.data, key.size, hash);
    return hash % CLAIM_BITS;
}

struct args route_keys(const struct command *command, struct args args)
{
    return command_accepts(command, args.count) ? key_specs_find(&command->keys, args, KEYS_ALL)
                                                : (struct args){0};
}

bool route_is_one_slot(struct args keys)
{
    int slot = keys.count > 1 ? topology_slot(keys.at[0]) : NO_SLOT;
    for (size_t i = 1; i < keys.count; i++)
        if (topology_slot(keys.at[i]) != slot)
            return false;
    return true;
}

bool route_may_follow(const struct client *client, struct args keys, bool writes, unsigned flags)
{
    const struct routing *routing = &client->routing;
    /* After a slot has moved, earlier commands may still be on their way to its old node. */
    if (routing->topology_epoch != topology_epoch())
        return false;
    if (client_is_in_transaction(client))
        return true;
    /* A command without keys, such as KEYS or PUBLISH, may count on the writes before it. */
    if (keys.count == 0)
        return !routing->has_writes || (flags & HANDLING_MAY_TRAIL);
    for (size_t i = 0; i < keys.count && routing->claims; i++) {
        unsigned bit = bit_of(keys.at[i]);
        if ((writes ? routing->claims->used : routing->claims->written)[bit / 8] >> bit % 8 & 1)
            return false;
    }
    return true;
}

static bool are_several(struct args keys)
{
    for (size_t i = 1; i < keys.count; i++)
        if (!slice_equal(keys.at[i], keys.at[0]))
            return true;
    return false;
}

static void claim(uint8_t *bits, struct args keys)
{
    for (size_t i = 0; i < keys.count; i++)
        bits[bit_of(keys.at[i]) / 8] |= (uint8_t)(1 << bit_of(keys.at[i]) % 8);
}

/* A command without keys goes where the client's connection state is. */
static struct node *node_for_keyless(const struct request *request)
{
    struct client *client = request->client;
    const struct pooled *at_home = dedicated_find(client, client->routing.home);
    if (!at_home)
        client->routing.home = topology_node(NO_SLOT);
    if (request->flags & HANDLING_SUBSCRIPTION)
        return client->routing.home;
    if (client->transaction.node)
        return client->transaction.node;
    const struct pooled *listener =
        at_home && dedicated_is_listening(at_home) ? at_home : dedicated_listener(client);
    return listener ? listener->connection->node : client->routing.home;
}

void route_to_keys(struct request *request, struct args keys, bool writes)
{
    struct client *client = request->client;
    struct routing *routing = &client->routing;
    if (request == client->queue) {
        free(routing->claims);
        *routing = (struct routing){.home = routing->home, .topology_epoch = topology_epoch()};
    }
    if (keys.count == 0) {
        request->node = node_for_keyless(request);
        return;
    }
    request->slot = topology_slot(keys.at[0]);
    request->node =
        client_is_in_transaction(client) ? client->transaction.node : topology_node(request->slot);
    routing->has_writes |= writes;
    if (!are_several(keys))
        return;
    if (!routing->claims)
        routing->claims = alloc_zeroed(sizeof *routing->claims);
    claim(routing->claims->used, keys);
    for (struct write write = {0}; writes && writes_next(request, &write);)
        claim(routing->claims->written, write.keys);
}

bool route_start(struct request *request)
{
    struct client *client = request->client;
    request_keep(request);
    struct args keys = route_keys(request->command, request->args);
    bool has_keys = keys.count > 0, is_one_slot = has_keys && route_is_one_slot(keys);
    route_to_keys(request, keys, request->stamping != STAMPING_NONE);
    if (client->skips_caching)
        subscriptions_use_up_caching(request);
    if (is_one_slot)
        return false;
    if (has_keys) {
        keys =
            route_keys(request->command, request->args); /* looking for written keys ended the first list */
        if (!client_is_in_transaction(client) && split_start(request, keys))
            return true;
        request->stamping = STAMPING_NONE; /* Redis answers CROSSSLOT */
        return false;
    }
    if ((request->flags & HANDLING_MAY_TRAIL) && client->routing.has_writes &&
        !client_is_in_transaction(client)) {
        forward_trailing(request);
        return true;
    }
    return command_accepts(request->command, request->args.count) && spread_start(request);
}

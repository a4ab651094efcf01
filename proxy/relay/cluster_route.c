/* cluster_route.c: sending a command to its slot's node, and after its slot when that moves. */
#include "relay/cluster.h"

#include "base/stats.h"
#include "relay/forward.h"
#include "relay/pool.h"
#include "upstream/topology.h"

enum {
    MOST_TRIES = 500,
    TRY_AGAIN_US = 20 * MILLISECOND_US,
};

static uint64_t bit_of(int slot)
{
    return (uint64_t)1 << (slot % 64);
}

static struct args keys_of(const struct command *command, struct args args)
{
    return command_accepts(command, args.count) ? key_specs_find(&command->keys, args, KEYS_ALL)
                                                : (struct args){0};
}

bool cluster_may_start(struct client *client, const struct command *command, struct args args)
{
    if (!client->queue) {
        client->topology_epoch = topology_epoch();
        client->contended_slots = 0;
    }
    /* After a slot has moved, earlier commands may still be on their way to its old node. */
    if (client->topology_epoch != topology_epoch())
        return false;
    /* In a migration a command with several keys may be told to try again, while one with a single key runs.
     */
    struct args keys = keys_of(command, args);
    uint64_t slots = 0;
    for (size_t i = 0; i < keys.count && (client->contended_slots || keys.count > 1); i++)
        slots |= bit_of(topology_slot(keys.at[i]));
    if ((slots & client->contended_slots) && !client->transaction.open)
        return false;
    if (keys.count > 1)
        client->contended_slots |= slots;
    return true;
}

bool cluster_start(struct request *request)
{
    struct args keys = keys_of(request->command, request->args);
    request->slot = keys.count > 0 ? topology_slot(keys.at[0]) : NO_SLOT;
    for (size_t i = 1; i < keys.count; i++)
        request->writes &= topology_slot(keys.at[i]) == request->slot; /* else Redis answers CROSSSLOT */
    const struct pool_link *lease = request->client->leases;
    request->node = request->slot == NO_SLOT && lease ? lease->link->node : topology_node(request->slot);
    request_keep(request);
    return false;
}

static void try_again(void *context)
{
    struct request *request = context;
    request->node = topology_node(request->slot);
    forward_release(request);
}

bool cluster_follow_redirect(struct request *request, struct slice reply)
{
    struct node *to;
    if (!frame_is_error(reply) || slice_contains(reply, SLICE(" script: ")))
        return false;
    enum redirect_kind kind = topology_redirect(request->node, frame_text(reply), &to);
    if (kind == REDIRECT_NONE || request->slot == NO_SLOT || request->was_queued ||
        request->client->transaction.open || ++request->tries > MOST_TRIES)
        return false;
    stats.cluster_redirects++;
    request->client->draining = true;
    request->asking = kind == REDIRECT_ASK;
    forward_hold_back(request);
    if (kind == REDIRECT_LATER) {
        loop_after(TRY_AGAIN_US, try_again, request);
    } else {
        request->node = to;
        forward_release(request);
    }
    return true;
}

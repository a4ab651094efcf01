#include "coord/peers.h"

#include "upstream/control.h"

#include <stdlib.h>

struct listing {
    peers_listed done;
    void *context;
};

struct slice client_line_field(struct slice line, const char *name)
{
    for (struct slice field; slice_split(&line, ' ', &field);)
        if (slice_take_prefix(&field, name) && slice_take_prefix(&field, "="))
            return field;
    return SLICE("");
}

static int compare_ids(const void *a, const void *b)
{
    return memcmp(((const struct identity *)a)->id.data, ((const struct identity *)b)->id.data,
                  RANDOM_ID_SIZE - 1);
}

static void add_peer(struct peers *peers, const struct identity *peer)
{
    for (size_t i = 0; i < peers->count; i++)
        if (compare_ids(&peers->at[i], peer) == 0)
            return;
    peers->at = alloc_resize(peers->at, (peers->count + 1) * sizeof *peer);
    peers->at[peers->count++] = *peer;
}

static void on_clients(void *context, const redisReply *reply)
{
    struct listing listing = *(struct listing *)context;
    free(context);
    if (value_is_error(reply)) {
        char *error = control_is_refused(reply)
                          ? alloc_printf("ERR other proxies are found with CLIENT LIST, so the proxy's user "
                                         "needs +client|list (%s)",
                                         reply->str)
                          : alloc_printf("%s", reply->str);
        listing.done(listing.context, (struct peers){0}, error);
        free(error);
        return;
    }
    struct peers peers = {0};
    struct identity peer;
    add_peer(&peers, identity_own());
    for (struct slice lines = value_bytes(reply), line; slice_split(&lines, '\n', &line);)
        if (identity_read(client_line_field(line, "name"), &peer))
            add_peer(&peers, &peer);
    qsort(peers.at, peers.count, sizeof peer, compare_ids);
    listing.done(listing.context, peers, NULL);
    free(peers.at);
}

/* Every proxy checks the health of every master, so any one of them knows all. */
void peers_list(peers_listed done, void *context)
{
    struct listing *listing = alloc_zeroed(sizeof *listing);
    *listing = (struct listing){done, context};
    struct control_call call = {.slot = NO_SLOT, .probe = true, .words = WORDS("CLIENT", "LIST")};
    control_send(&call, on_clients, listing);
}

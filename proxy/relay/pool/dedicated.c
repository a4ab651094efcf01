#include "relay/pool/dedicated.h"

#include "settings/settings.h"
#include "upstream/facts.h"
#include "upstream/topology.h"

#include <sys/param.h>
#include <utlist.h>

static int64_t writes_paused_until_us;

struct pooled *dedicated_find(const struct client *client, const struct node *node)
{
    struct pooled *pooled = client->dedicated;
    while (pooled && pooled->connection->node != node)
        pooled = pooled->next;
    return pooled;
}

static void send_words(struct pooled *pooled, struct words words)
{
    struct buffer command = {0};
    words_finish(&words, &command);
    connection_send_ignored(pooled->connection, buffer_slice(&command));
    buffer_free(&command);
}

/* Shows the client in CLIENT LIST as itself. A library's name cannot be unset, so it goes only on a
 * connection that the client keeps. */
static void label(struct client *client, struct pooled *pooled)
{
    if (client_is_in_transaction(client) || pooled->connection->tunnel)
        return;
    if (client->name && !pooled->named)
        send_words(pooled, WORDS("CLIENT", "SETNAME", client->name));
    pooled->named |= client->name != NULL;
    if (client->pinning == PIN_NONE || pooled->described)
        return;
    pooled->described = true;
    if (client->library_name)
        send_words(pooled, WORDS("CLIENT", "SETINFO", "LIB-NAME", client->library_name));
    if (client->library_version)
        send_words(pooled, WORDS("CLIENT", "SETINFO", "LIB-VER", client->library_version));
}

struct pooled *dedicated_for(struct request *request)
{
    struct client *client = request->client;
    struct pooled *pooled = dedicated_find(client, request->node);
    if (!pooled) {
        pooled = pool_lend(request_session(request), request->node, client);
        /* This node would not tell it of changes. A closed connection makes it empty its cache. */
        if (client->pinning == PIN_TRACKING)
            client_wind_down(client, CLIENT_CLOSING);
    }
    pooled->dirt |= client->pinning == PIN_NONE ? 0 : HANDLING_PINS;
    if (!(request->flags & HANDLING_BRIEF))
        label(client, pooled);
    return pooled;
}

bool dedicated_is_optional(void)
{
    return settings->share_connections && !facts.limits_normal_output &&
           loop_now_us() >= writes_paused_until_us;
}

void dedicated_note_write_pause(int64_t duration_ms)
{
    writes_paused_until_us = loop_now_us() + MIN(duration_ms, INT32_MAX) * MILLISECOND_US;
}

bool dedicated_is_listening(const struct pooled *pooled)
{
    const struct subscriptions *to = &pooled->subscriptions;
    return to->channels > 0 || to->patterns > 0 || to->shard_channels > 0 || pooled->monitoring;
}

struct pooled *dedicated_listener(const struct client *client)
{
    struct pooled *pooled = client->dedicated;
    while (pooled && !dedicated_is_listening(pooled))
        pooled = pooled->next;
    return pooled;
}

bool dedicated_confines_to_pubsub(const struct client *client)
{
    const struct pooled *listener = dedicated_listener(client);
    return listener && !listener->monitoring && client->session->protocol == 2;
}

static bool has_state_at_redis(const struct client *client)
{
    return client->pinning != PIN_NONE || client_is_in_transaction(client) || client->transaction.watching ||
           dedicated_listener(client);
}

static void discard(struct pooled *pooled)
{
    pooled->dirt |= HANDLING_PINS;
    pool_take_back(pooled);
}

void dedicated_give_back(struct client *client)
{
    if (client->state != CLIENT_CLOSED &&
        (client->queue || has_state_at_redis(client) || !dedicated_is_optional()))
        return;
    /* One that still owes a reply may be blocked. */
    while (client->dedicated)
        (client->queue || !dedicated_is_optional() ? discard : pool_take_back)(client->dedicated);
    client->dedicated_for = NULL;
    client->masters_heard = 0;
}

void dedicated_keep_only(struct client *client, const struct node *node)
{
    struct pooled *pooled, *next;
    DL_FOREACH_SAFE (client->dedicated, pooled, next) {
        if (pooled->connection->node == node)
            continue;
        if (dedicated_is_listening(pooled) || client->pinning == PIN_TRACKING || client->gets_invalidations)
            client_wind_down(client, CLIENT_CLOSING);
        discard(pooled);
    }
}

void dedicated_end_output(struct pooled *pooled)
{
    pooled->dirt |= HANDLING_PINS;
    if (!pooled->connection->ending)
        connection_end_output(pooled->connection);
}

void dedicated_lost(struct pooled *pooled, const struct connection_failure *failure)
{
    /* To the client this is its connection to Redis, so it learns of the loss as it would from Redis. */
    bool is_its_only_way = !pooled->connection->ending && !topology_is_cluster();
    if (pooled->connection->tunnel || (failure->maybe_ran && (pooled->connection->first || is_its_only_way ||
                                                              has_state_at_redis(pooled->holder))))
        client_wind_down(pooled->holder, CLIENT_STRANDED);
}

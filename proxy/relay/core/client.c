#include "relay/core/client.h"

#include "base/log.h"
#include "base/metrics.h"
#include "net/socket.h"
#include "relay/core/request.h"
#include "settings/settings.h"
#include "upstream/facts.h"

#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>
#include <utlist.h>

static struct client *open_clients, *closed_clients;

struct client *client_first(void)
{
    return open_clients;
}

struct client *client_first_closed(void)
{
    return closed_clients;
}

static void release(struct deferred_call *call)
{
    struct client *client = CONTAINER_OF(call, struct client, release);
    assert(!client->queue && !client->transaction.queued && !client->dedicated);
    DL_DELETE(closed_clients, client);
    session_release(client->session);
    buffer_free(&client->refusal);
    buffer_free(&client->sentinel_events);
    free(client->routing.claims);
    free(client->name);
    free(client->library_name);
    free(client->library_version);
    free(client->peer);
    free(client);
}

struct client *client_new(const char *peer, bool local)
{
    struct client *client = alloc_zeroed(sizeof *client);
    /* Far above Redis's ids, unlike those of the other proxies on this machine, and exact as a double. */
    client->id = ((uint64_t)(getpid() % 0xfffff + 1) << 32) + ++stats.connections_received;
    client->peer = alloc_printf("%s", peer);
    client->local = local;
    client->connected_us = client->active_us = loop_now_us();
    client->session = session_initial();
    client->usual_reply_size = FIRST_GUESS_OF_REPLY_SIZE;
    client->release.run = release;
    DL_APPEND(open_clients, client);
    stats.connected_clients++;
    return client;
}

void client_free(struct client *client)
{
    assert(client->state == CLIENT_CLOSED);
    loop_defer(&client->release, PHASE_FREE);
}

void client_wind_down(struct client *client, enum client_state state)
{
    assert(state > CLIENT_SERVING && state < CLIENT_CLOSED);
    if (client->state < state)
        client->state = state;
    client_wake(client);
}

void client_close(struct client *client, const char *reason)
{
    if (client->state == CLIENT_CLOSED)
        return;
    log_debug("closing client %s: %s", client->peer, reason);
    client->state = CLIENT_CLOSED;
    stream_close(&client->stream);
    DL_DELETE(open_clients, client);
    DL_APPEND(closed_clients, client);
    stats.connected_clients--;
    client_wake(client);
}

bool client_is_on_unix_socket(const struct client *client)
{
    return client->local && strchr(client->peer, '/');
}

const char *client_local_address(const struct client *client, char text[ADDRESS_TEXT_SIZE])
{
    return client_is_on_unix_socket(client) ? client->peer : peer_sees_name(client->stream.fd, text);
}

/* Keeping bounded what the proxy holds for a client */

enum {
    INPUT_HIGH = 256 << 10, /* of commands that cannot start yet, after which no more are read */
    /* A word has an entry in the tables of the framer, of the kept request and of its keys, and is copied. */
    BYTES_A_WORD = 96,
};

size_t memory_in_use(void)
{
    return buffer_memory_in_use() + request_record_bytes();
}

static size_t memory_held_by(const struct client *client)
{
    return client->stream.in.capacity + client->queued_bytes + client->set_aside_bytes +
           memory_backlog(client);
}

struct request_limits memory_request_limits(const struct client *client)
{
    size_t affordable = (size_t)settings->total_buffer_limit / BYTES_A_WORD;
    return (struct request_limits){.bulk_size = facts.max_bulk_size,
                                   .request_size = (size_t)settings->max_request_size,
                                   .arguments = MIN((size_t)settings->max_arguments, affordable),
                                   .memory_limits_arguments = affordable < (size_t)settings->max_arguments,
                                   .signed_in = client->auth == AUTH_SIGNED_IN,
                                   .pre_auth_bulk_size = (size_t)settings->pre_auth_max_argument_size,
                                   .pre_auth_arguments = (size_t)settings->pre_auth_max_arguments};
}

void memory_drop(struct client *client, const char *setting)
{
    if (client->state == CLIENT_CLOSED)
        return;
    stats.clients_dropped++;
    log_warning("dropping client %s, whose buffers exceed %s", client->peer, setting);
    client_close(client, setting);
}

void memory_check_total(void)
{
    size_t limit = (size_t)settings->total_buffer_limit, leaving = 0;
    struct client *largest = client_first();
    if (memory_in_use() <= limit || !largest)
        return;
    for (const struct client *client = client_first_closed(); client; client = client->next)
        leaving += memory_held_by(client);
    for (struct client *client = largest; client; client = client->next)
        if (memory_held_by(client) > memory_held_by(largest))
            largest = client;
    /* A client that holds little is not closed for what closed clients or the proxy itself hold. */
    size_t held = memory_held_by(largest);
    if (held > leaving && held >= limit / stats.connected_clients / 4)
        memory_drop(largest, "their share of total-buffer-limit");
}

/* Many libraries send a whole pipeline before they read, and pausing such a client would deadlock it.
 * One that has not signed in is paused all the same. */
static bool must_be_heard(const struct client *client)
{
    return stream_unsent(&client->stream) >= OUTPUT_LOW && client->auth == AUTH_SIGNED_IN;
}

void memory_check_input(struct client *client, size_t unconsumed)
{
    size_t limit = (size_t)settings->client_buffer_limit;
    bool piles_up = client->backlogged && unconsumed >= INPUT_HIGH;
    stream_pause(&client->stream, client->state == CLIENT_FINISHING || (piles_up && !must_be_heard(client)));
    if (client->set_aside_bytes > limit ||
        (client->backlogged && must_be_heard(client) && unconsumed > limit + client->framer.needed))
        memory_drop(client, "client-buffer-limit");
    memory_check_total();
}

bool memory_may_hold(struct client *client, size_t size)
{
    if (size + memory_backlog(client) > (size_t)settings->client_buffer_limit)
        memory_drop(client, "client-buffer-limit");
    return client->state != CLIENT_CLOSED;
}

/* Verbs leave half of the total alone. They can make do with less, while forwarded commands can only be
 * dropped, and a buffer that grows is held twice for a moment. */
bool memory_has_spare(const struct client *client, size_t size)
{
    return client->state != CLIENT_CLOSED &&
           memory_held_by(client) + size <= (size_t)settings->client_buffer_limit &&
           memory_in_use() + size <= (size_t)settings->total_buffer_limit / 2;
}

/* A page that stopped at the limit has gone past it by its last step. */
void memory_check_own_reply(struct client *client, size_t size)
{
    if (size > (size_t)settings->client_buffer_limit + OUTPUT_LOW)
        memory_drop(client, "client-buffer-limit");
    memory_check_total();
}

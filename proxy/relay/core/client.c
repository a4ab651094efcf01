#include "relay/core/client.h"

#include "base/log.h"
#include "base/stats.h"
#include "net/socket.h"
#include "relay/core/memory.h"

#include <stdlib.h>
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

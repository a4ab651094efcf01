/* serve.c: a client's life. Its input is cut into commands for as long as they may start; the rest stays in
 * its stream, and is offered again when the client is woken. */
#include "relay/serve/serve.h"

#include "base/metrics.h"
#include "net/tls.h"
#include "relay/cluster/cluster.h"
#include "relay/commands/commands.h"
#include "relay/core/client.h"
#include "relay/forward/forward.h"
#include "relay/pool/dedicated.h"
#include "relay/pool/pool.h"
#include "settings/settings.h"
#include "upstream/facts.h"

enum {
    DRAIN_EVERY_US = 10 * MILLISECOND_US,
};

/* False if that cannot be judged yet, since the limits depend on whether the client needs a password. */
static bool refuse_frame(struct client *client, const char *error)
{
    if (client->auth == AUTH_UNCHECKED) {
        client->framer = (struct request_framer){0};
        admission_put_off(client);
        return false;
    }
    stats.protocol_errors++;
    struct request *request = request_new(client, SLICE(""));
    request->silent = client->reply_mode != REPLIES_ON;
    buffer_printf(&request->reply, "-ERR Protocol error: %s\r\n", error);
    request_finish(request);
    client_wind_down(client, CLIENT_CLOSING);
    return true;
}

static size_t on_input(struct stream *stream, struct slice input)
{
    struct client *client = CONTAINER_OF(stream, struct client, stream);
    struct slice rest = input;
    struct request_limits limits = memory_request_limits(client);
    client->active_us = loop_now_us();
    client->backlogged = false;
    while (rest.size > 0 && client->state < CLIENT_CLOSING && !client->backlogged) {
        if (!dispatch_has_room(client) || (client->auth == AUTH_UNCHECKED && admission_start(client))) {
            client->backlogged = true;
            break;
        }
        struct parsed parsed;
        enum frame_status status = request_framer_next(&client->framer, rest, &limits, &parsed);
        if (status == FRAME_INCOMPLETE)
            break;
        client->backlogged = status == FRAME_MALFORMED ? !refuse_frame(client, parsed.error)
                                                       : !dispatch(client, &parsed, &rest);
    }
    stream->expected = client->framer.needed;
    if (client->state >= CLIENT_CLOSING)
        return input.size;
    memory_check_input(client, rest.size);
    return input.size - rest.size;
}

static bool tunnels(const struct client *client)
{
    return client->dedicated && client->dedicated->connection->tunnel;
}

static void close_if_done(struct client *client)
{
    if (client->queue || stream_unsent(&client->stream) > 0)
        return;
    if (client->state >= CLIENT_CLOSING)
        client_close(client, "its last reply has left");
    else if (client->state == CLIENT_FINISHING && !client->backlogged && !tunnels(client))
        client_close(client, "it has left");
}

static void let_go(struct client *client)
{
    backpressure_relieve(client);
    blocking_end_waits(client);
    dedicated_give_back(client);
    if (client->queue || client->resume.queued)
        return;
    transaction_forget(client);
    client_free(client);
}

static void resume(struct deferred_call *call)
{
    struct client *client = CONTAINER_OF(call, struct client, resume);
    forward_ready(client);
    if (client->state == CLIENT_CLOSED) {
        let_go(client);
        return;
    }
    if (!client->queue) {
        client->active_us = loop_now_us();
        if (client->pipeline == PIPELINE_ALONE)
            client->pipeline = PIPELINE_COMMANDS;
        if (client->dedicated)
            dedicated_give_back(client);
    }
    if (client->backlogged)
        stream_replay(&client->stream);
    buffer_free(&client->refusal);
    if (client->state != CLIENT_SERVING || client->has_hung_up) {
        blocking_end_waits(client);
        close_if_done(client);
    }
}

static void on_sent(struct stream *stream)
{
    struct client *client = CONTAINER_OF(stream, struct client, stream);
    client->active_us = loop_now_us();
    backpressure_relieve(client);
    if (client->backlogged || client->state != CLIENT_SERVING)
        client_wake(client);
}

static void on_ended(struct stream *stream)
{
    stream_pause(stream, true);
    client_wind_down(CONTAINER_OF(stream, struct client, stream), CLIENT_FINISHING);
}

static void on_failed(struct stream *stream, const char *reason)
{
    client_close(CONTAINER_OF(stream, struct client, stream), reason);
}

void serve_accept(const struct accepted *accepted)
{
    static const struct stream_handlers handlers = {on_input, on_sent, on_ended, on_failed,
                                                    PHASE_WRITE_CLIENTS};
    struct client *client = client_new(accepted->peer, accepted->local);
    stream_open(&client->stream, accepted->fd, accepted->tls ? tls_for_client() : NULL, &handlers);
    client->resume.run = resume;
    if (stats.connected_clients > (uint64_t)settings->max_clients)
        admission_turn_away(client, "ERR max number of clients reached");
    else
        admission_start(client);
}

/* Redis cannot see that a client on a shared connection is idle. It spares the same clients. */
static void close_idle_clients(void)
{
    for (struct client *client = client_first(), *next; client && facts.client_timeout_s > 0; client = next) {
        next = client->next;
        if (!client->queue && !dedicated_listener(client) && !tunnels(client) &&
            buffer_size(&client->sentinel_events) == 0 &&
            (loop_now_us() - client->active_us) / SECOND_US >= facts.client_timeout_s)
            client_close(client, "it has been idle for Redis's timeout");
    }
}

/* A client with much input waiting is not read, so its end would go unseen for as long as a command blocks.
 */
static void notice_hang_ups(void)
{
    for (struct client *client = client_first(); client; client = client->next) {
        if (client->stream.paused && !client_has_left(client) && stream_peer_has_ended(&client->stream)) {
            client->has_hung_up = true;
            client_wake(client);
        }
    }
}

void serve_tend(void)
{
    notice_hang_ups();
    close_idle_clients();
    subscriptions_tend();
    pools_tend();
    auth_tend();
}

void serve_note_check(void)
{
    sessions_review_trust();
    auth_tend();
}

static void tend(void *context)
{
    serve_tend();
    loop_after(200 * MILLISECOND_US, tend, context);
}

void serve_start(void)
{
    facts_on_check(serve_note_check);
    tend(NULL);
    pools_start(dedicated_lost, pushes_take);
}

static void drain(void *context)
{
    for (struct client *client = client_first(); client; client = client->next)
        on_ended(&client->stream);
    loop_after(DRAIN_EVERY_US, drain, context);
}

void serve_drain(void)
{
    blocking_stop();
    drain(NULL);
}

/* blocking.c: a client that leaves is shown to Redis as leaving: its connection is half-closed, so that
 * nothing more is popped for it. Redis drops a reply that it had just made for such a connection, though. So
 * at a stop, when the client is still there, a pop is ended by CLIENT UNBLOCK instead: it then has either an
 * element, which the client gets, or an error. */
#include "relay/commands/blocking.h"

#include "base/log.h"
#include "relay/pool/dedicated.h"

enum {
    UNBLOCK_EVERY_US = 50 * MILLISECOND_US, /* the command may not have reached Redis yet */
};

static bool stopping;

void blocking_stop(void)
{
    stopping = true;
}

static void on_unblock_sent(void *context, const redisReply *reply)
{
    (void)context;
    if (value_is_error(reply))
        log_warning("waiting for a blocked client, since CLIENT UNBLOCK failed: %s", reply->str);
}

static void close_if_unblocked(struct request *request, struct slice reply)
{
    if (request->reply_size == 0 && slice_starts_with(reply, SLICE("-UNBLOCKED"))) {
        request->silent = true;
        client_wind_down(request->client, CLIENT_STRANDED);
    }
    request_answer(request, reply);
}

static void unblock(struct request *request)
{
    struct pooled *pooled = request->pooled;
    if (pooled->connection->state != CONNECTION_READY || loop_now_us() - pooled->used_us < UNBLOCK_EVERY_US)
        return;
    pooled->used_us = loop_now_us();
    request->on_reply = close_if_unblocked;
    struct control_call call = {.node = request->node, .probe = true, .words = WORDS("CLIENT", "UNBLOCK")};
    words_add_integer(&call.words, pooled->connection->server_id);
    words_add_text(&call.words, "ERROR");
    control_send(&call, on_unblock_sent, NULL);
}

/* An interrupt may finish its request, and so free others. */
static bool interrupt_one(struct client *client)
{
    for (struct request *request = client->queue; request; request = request->next) {
        void (*interrupt)(struct request *) = request->interrupt;
        request->interrupt = NULL;
        if (interrupt) {
            interrupt(request);
            return true;
        }
    }
    return false;
}

void blocking_end_waits(struct client *client)
{
    bool has_left = client_has_left(client);
    if (!has_left && !stopping)
        return;
    while (interrupt_one(client))
        continue;
    for (struct request *request = client->queue; request; request = request->next) {
        if (request->state != REQUEST_SENT || !request->dedicated || !(request->flags & HANDLING_BLOCKS))
            continue;
        if (has_left || request->stamping == STAMPING_NONE)
            dedicated_end_output(request->pooled);
        else
            unblock(request);
    }
    /* A tunnel ends after its last reply, which only Redis knows. */
    for (struct pooled *pooled = client->dedicated; pooled; pooled = pooled->next)
        if (pooled->connection->tunnel && !client->queue && !client->backlogged)
            dedicated_end_output(pooled);
}

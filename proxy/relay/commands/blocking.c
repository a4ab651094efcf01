/* blocking.c: a client that leaves is shown to Redis as leaving: its connection is half-closed, so that
 * nothing more is popped for it. Redis drops a reply that it had just made for such a connection, though. So
 * at a stop, when the client is still there, a pop is ended by CLIENT UNBLOCK instead: it then has either an
 * element, which the client gets, or an error. */
#include "relay/commands/commands.h"

#include "base/log.h"
#include "relay/forward/forward.h"
#include "relay/pool/dedicated.h"

#include <stdlib.h>
#include <utlist.h>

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

/* WAIT and WAITAOF wait for the last write of their own connection. The client's writes may have gone
 * over other connections, so a write that changes nothing is first made on the one that waits.
 *
 * That write is to the stamps, which a user with limited rights may not touch. Such a user's WAIT is first
 * sent in a form that returns at once, for Redis to check the right. It then runs on a connection of the
 * proxy's own, which carries nothing else. */

enum {
    MOST_IDLE = 16,
};

struct waiter {
    struct connection *connection; /* NULL once it has closed */
    struct request *request;       /* NULL while it is idle */
    struct exchange exchange;
    struct waiter *prev, *next;
};

static struct waiter *idle, *busy;

static void on_closed(struct connection *connection, const struct connection_failure *failure)
{
    (void)failure;
    struct waiter *waiter = connection->owner;
    waiter->connection = NULL;
    if (!waiter->request) {
        DL_DELETE(idle, waiter);
        free(waiter);
    }
}

static struct waiter *take_waiter(struct node *node)
{
    static const struct connection_handlers handlers = {.closed = on_closed};
    struct waiter *waiter;
    DL_FOREACH (idle, waiter) {
        if (waiter->connection->node == node) {
            DL_DELETE(idle, waiter);
            return waiter;
        }
    }
    struct buffer greeting = {0};
    control_encode_greeting(2, &greeting);
    waiter = alloc_zeroed(sizeof *waiter);
    waiter->connection = connection_open(node, &greeting, &handlers, waiter);
    return waiter;
}

static void finish(struct waiter *waiter, struct slice reply)
{
    struct request *request = waiter->request;
    struct waiter *other;
    size_t idle_count;
    DL_COUNT(idle, other, idle_count);
    DL_DELETE(busy, waiter);
    waiter->request = NULL;
    request->interrupt = NULL;
    request_answer(request, reply);
    if (!waiter->connection) {
        free(waiter);
        return;
    }
    DL_PREPEND(idle, waiter);
    waiter->connection->is_blocking = false;
    if (idle_count >= MOST_IDLE)
        connection_close(waiter->connection, "its WAIT is over");
}

static void on_failure(struct exchange *exchange, const struct connection_failure *failure)
{
    struct buffer reply = {0};
    connection_failure_reply(failure, &reply);
    finish(CONTAINER_OF(exchange, struct waiter, exchange), buffer_slice(&reply));
    buffer_free(&reply);
}

static void on_waited(struct exchange *exchange, struct slice reply)
{
    finish(CONTAINER_OF(exchange, struct waiter, exchange), reply);
}

static void interrupt(struct request *request)
{
    struct waiter *waiter;
    DL_SEARCH_SCALAR(busy, waiter, request, request);
    request->silent = true;
    client_wind_down(request->client, CLIENT_STRANDED);
    connection_close(waiter->connection, "its client waits no longer");
}

static void wait_apart(struct request *request, struct slice reply)
{
    static const struct exchange_handlers handlers = {.replied = on_waited, .failed = on_failure};
    if (frame_is_error(reply)) {
        request_answer(request, reply);
        return;
    }
    struct waiter *waiter = take_waiter(request->node);
    waiter->request = request;
    waiter->exchange = (struct exchange){.handlers = &handlers};
    waiter->connection->is_blocking = true;
    DL_PREPEND(busy, waiter);
    request->answered = false;
    request->interrupt = interrupt;
    client_wake(request->client); /* it may have left meanwhile */

    struct buffer command = {0};
    resp_command(&command, request->args);
    forward_touch(waiter->connection, request->slot);
    connection_send(waiter->connection, &waiter->exchange, buffer_slice(&command));
    buffer_free(&command);
}

static void check_right_first(struct request *request)
{
    struct words words = {0};
    for (size_t i = 0; i < request->args.count; i++)
        words_add(&words, i == 0 ? request->args.at[0] : SLICE("0"));
    request_rewrite_as(request, &words);
    request->on_reply = wait_apart;
}

void wait_start(struct request *request)
{
    struct client *client = request->client;
    bool has_writes = client->has_written && !dedicated_confines_to_pubsub(client);
    if (has_writes && pool_may_stamp(client->session))
        request->flags |= HANDLING_AWAITS_WRITES;
    else if (has_writes)
        check_right_first(request);
    forward_request(request);
}

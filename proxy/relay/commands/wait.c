/* wait.c: WAIT and WAITAOF wait for the last write of their own connection. The client's writes may have gone
 * over other connections, so a write that changes nothing is first made on the one that waits.
 *
 * That write is to the stamps, which a user with limited rights may not touch. Such a user's WAIT is first
 * sent in a form that returns at once, for Redis to check the right. It then runs on a connection of the
 * proxy's own, which carries nothing else. */
#include "relay/commands/wait.h"

#include "relay/forward/forward.h"
#include "relay/pool/dedicated.h"

#include <stdlib.h>
#include <utlist.h>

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

#include "stamp/recording.h"

#include "feed/feed.h"
#include "stamp/stamp.h"

#include <stdlib.h>
#include <utlist.h>

enum {
    /* A trailer may be stuck behind another client's large reply, which its writes should not wait for. */
    PATIENCE_US = 50 * MILLISECOND_US,
    REFUSED_FOR_US = 10 * SECOND_US,
};

struct append {
    struct trailer shared;
    enum {
        TRAILER_AWAITED,
        TRAILER_RECORDED,
        TRAILER_FAILED
    } state;
    struct feed_stream stream;
    struct connection *connection;
    struct buffer command;
    struct exchange exchange;
    struct deferred_call send, check;
    struct stamp_ticket *waiting; /* the latest first */
};

/* Connections whose user may stamp but not record. A wrong entry only costs a round trip. */
static struct refusal {
    uintptr_t connection;
    int64_t until_us;
} refusals[61];

static struct refusal *refusal_of(const struct connection *connection)
{
    return &refusals[(uintptr_t)connection % COUNT_OF(refusals)];
}

/* On the control connection */

static void record_in(struct stamp_ticket *ticket, int db, feed_done done)
{
    const struct stamp_batch_write *writes = stamp_batch_write_at(ticket->batch, ticket->first_write);
    struct slice names = {buffer_slice(&ticket->batch->keys.encoded).data + ticket->keys_at, 0};
    for (uint32_t i = 0; i < ticket->write_count; i++)
        names.size += writes[i].size;
    feed_record(db, writes->slot, names, done, ticket);
}

static void on_recorded(void *context, const char *error)
{
    struct stamp_ticket *ticket = context;
    ticket->recording.done(ticket, error);
}

static void on_recorded_at_destination(void *context, const char *error)
{
    struct stamp_ticket *ticket = context;
    if (!error && ticket->recording.has_source)
        record_in(ticket, ticket->recording.source_db, on_recorded);
    else
        on_recorded(ticket, error);
}

static void record_by_control(struct stamp_ticket *ticket)
{
    record_in(ticket, ticket->batch->kind.db, on_recorded_at_destination);
}

/* Trailers */

/* Lets the waiting writes go on, and gives up a reference. */
static void settle(struct append *trailer, bool is_recorded)
{
    if (trailer->state != TRAILER_RECORDED)
        trailer->state = is_recorded ? TRAILER_RECORDED : TRAILER_FAILED;
    struct stamp_ticket *in_order = NULL, *ticket, *next;
    LL_FOREACH_SAFE (trailer->waiting, ticket, next)
        LL_PREPEND(in_order, ticket);
    trailer->waiting = NULL;
    LL_FOREACH_SAFE (in_order, ticket, next) {
        if (is_recorded)
            on_recorded(ticket, NULL);
        else
            record_by_control(ticket);
    }
    trailer_release(&trailer->shared);
}

/* Inside a script a refusal has the code ERR, and a text that differs between servers. */
static bool is_refusal(struct slice reply)
{
    return slice_starts_with(reply, SLICE("-NOPERM ")) || slice_starts_with(reply, SLICE("-ERR "));
}

static void on_reply(struct exchange *exchange, struct slice reply)
{
    struct append *trailer = CONTAINER_OF(exchange, struct append, exchange);
    if (is_refusal(reply))
        *refusal_of(trailer->connection) =
            (struct refusal){(uintptr_t)trailer->connection, loop_now_us() + REFUSED_FOR_US};
    settle(trailer, !frame_is_error(reply) && feed_take_reply(&trailer->stream, frame_text(reply)));
}

static void on_failure(struct exchange *exchange, const struct connection_failure *failure)
{
    (void)failure;
    settle(CONTAINER_OF(exchange, struct append, exchange), false);
}

static void send_trailer(struct trailer *shared)
{
    struct append *trailer = (struct append *)shared;
    static const struct exchange_handlers handlers = {.replied = on_reply, .failed = on_failure};
    if (trailer->exchange.handlers)
        return;
    struct buffer command = trailer->command;
    trailer->exchange.handlers = &handlers;
    trailer_retain(&trailer->shared); /* until it is answered */
    if (trailer->connection->state == CONNECTION_CLOSED || trailer->connection->ending)
        settle(trailer, false);
    else
        connection_send(trailer->connection, &trailer->exchange, buffer_slice(&command));
    buffer_free(&command);
}

/* Deferred, because a large write is given to the connection only after its batch is sealed. */
static void send_deferred(struct deferred_call *call)
{
    struct append *trailer = CONTAINER_OF(call, struct append, send);
    send_trailer(&trailer->shared);
    trailer_release(&trailer->shared);
}

static void lose_patience(void *context)
{
    settle(context, false);
}

/* Mostly the trailer's reply comes in the same read as those of its writes, and no timer is needed. */
static void check_answered(struct deferred_call *call)
{
    struct append *trailer = CONTAINER_OF(call, struct append, check);
    if (trailer->waiting)
        loop_after(PATIENCE_US, lose_patience, trailer);
    else
        trailer_release(&trailer->shared);
}

/* A connection that one client has to itself may be blocked, or inside a transaction, by the end of the turn.
 */
static struct trailer *follow_batch(const struct stamp_batch *batch, struct connection *connection)
{
    const struct refusal *refusal = refusal_of(connection);
    struct buffer command = {0};
    struct feed_stream stream;
    if (connection->is_dedicated ||
        (refusal->connection == (uintptr_t)connection && loop_now_us() < refusal->until_us) ||
        !feed_encode_record(connection->node, batch->kind.db, buffer_slice(&batch->keys.encoded), &stream,
                            &command))
        return NULL;
    struct append *trailer = alloc_zeroed(sizeof *trailer);
    *trailer = (struct append){.shared.references = 2, /* the caller's, and that of `send` */
                               .stream = stream,
                               .connection = connection,
                               .command = command,
                               .send.run = send_deferred,
                               .check.run = check_answered};
    loop_defer(&trailer->send, PHASE_SEAL);
    return &trailer->shared;
}

static bool is_needed(const struct stamp_ticket *ticket)
{
    const struct append *trailer = (struct append *)ticket->recording.trailer;
    if (trailer)
        return trailer->state != TRAILER_RECORDED;
    return !feed_ignores(ticket->batch->kind.db) ||
           (ticket->recording.has_source && !feed_ignores(ticket->recording.source_db));
}

static void record_write(struct stamp_ticket *ticket)
{
    struct append *trailer = (struct append *)ticket->recording.trailer;
    if (!trailer || trailer->state != TRAILER_AWAITED) {
        record_by_control(ticket);
        return;
    }
    if (!trailer->waiting) {
        trailer_retain(&trailer->shared);
        loop_defer(&trailer->check, PHASE_WORK);
    }
    LL_PREPEND(trailer->waiting, ticket);
}

static void expect_writes(void)
{
}

const struct stamp_recorder feed_recorder = {
    .expect = expect_writes,
    .follow = follow_batch,
    .send_now = send_trailer,
    .is_needed = is_needed,
    .record = record_write,
    .note_flush = feed_note_flush,
    .is_script = feed_is_script,
};

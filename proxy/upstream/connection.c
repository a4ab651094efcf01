/* A connection dials, sends its greeting one command at a time, and is then ready. Commands given before that
 * wait, since they must not run as the wrong user or in the wrong database. Each command has an exchange in a
 * queue, and each reply goes to the first exchange, whole or in pieces. A placeholder keeps a place in that
 * queue for a command that is written later, such as the stamps of the writes behind it, whose bytes are
 * gathered until it is sealed. Closing fails every exchange that is left. */
#include "upstream/connection.h"

#include "base/metrics.h"
#include "net/dial.h"
#include "net/tls.h"
#include "resp/writer.h"

#include <assert.h>
#include <stdlib.h>
#include <utlist.h>

#define LOST "ERR lcnproxy lost its connection to Redis ("
#define UNREACHABLE "ERR lcnproxy cannot reach Redis ("

enum {
    LARGE_COMMAND = 32 * 1024, /* not worth copying to keep a placeholder open */
    LARGE_REPLY = 4 << 20,
};

static struct exchange *take_first(struct connection *connection)
{
    struct exchange *exchange = connection->first;
    connection->first = exchange->next;
    return exchange;
}

static void release(struct deferred_call *call)
{
    free(CONTAINER_OF(call, struct connection, release));
}

static bool may_have_sent_commands(const struct connection *connection)
{
    return connection->state == CONNECTION_READY && !stream_is_shaking_hands(&connection->stream);
}

static void close_with(struct connection *connection, struct connection_failure failure)
{
    if (connection->state == CONNECTION_CLOSED)
        return;
    log_debug("closing a connection to %s: %s", connection->node->name, failure.reason);
    failure.maybe_ran = may_have_sent_commands(connection);
    stats.upstream_connections -= connection->stream.open ? 1 : 0;
    connection->state = CONNECTION_CLOSED;
    connection->placeholder = NULL;
    DL_DELETE(connection->node->connections, connection);
    if (connection->dial)
        dial_cancel(connection->dial);
    stream_close(&connection->stream);
    buffer_free(&connection->greeting);
    buffer_free(&connection->waiting);
    buffer_free(&connection->gathered);
    loop_defer(&connection->release, PHASE_FREE);

    connection->handlers->closed(connection, &failure);
    while (connection->first) {
        struct exchange *exchange = take_first(connection);
        exchange->handlers->failed(exchange, &failure);
    }
}

void connection_close(struct connection *connection, const char *reason)
{
    close_with(connection, (struct connection_failure){.reason = reason});
}

void connection_close_all(struct node *node, const char *reason)
{
    /* Handlers may open new connections, which join the end of the list and must stay. */
    struct connection *connection;
    DL_FOREACH (node->connections, connection)
        connection->condemned = true;
    while (node->connections && node->connections->condemned)
        connection_close(node->connections, reason);
}

/* A connection that is paused would not show its end. */
static bool is_last_sign_of_life(const struct connection *connection)
{
    for (const struct connection *other = connection->node->connections; other; other = other->next)
        if (other != connection && other->was_answered && !other->stream.paused)
            return false;
    return true;
}

void connection_fail(struct connection *connection, const char *reason)
{
    struct node *node = connection->node;
    if ((connection->was_answered || !node->away_since_us) && is_last_sign_of_life(connection))
        node->away_since_us = clock_now_us();
    if (!connection->was_answered) {
        stats.upstream_failures++;
        node_note_failure(node, reason);
    } else if (connection->first && !connection->ending) {
        stats.upstream_failures++;
        log_warning("lost a connection to %s: %s", node->name, reason);
    }
    connection_close(connection, reason);
}

void connection_failure_reply(const struct connection_failure *failure, struct buffer *out)
{
    if (failure->refusal.size > 0)
        buffer_append(out, failure->refusal);
    else if (failure->maybe_ran)
        resp_error(out, LOST "%s); the command may have run", failure->reason);
    else
        resp_error(out, UNREACHABLE "%s)", failure->reason);
}

enum connection_error connection_error_of(struct slice text, struct slice *reason)
{
    bool is_lost = slice_take_prefix(&text, LOST);
    if (!is_lost && !slice_take_prefix(&text, UNREACHABLE))
        return CONNECTION_ERROR_NONE;
    const char *end = memrchr(text.data, ')', text.size);
    *reason = (struct slice){text.data, end ? (size_t)(end - text.data) : text.size};
    return is_lost ? CONNECTION_ERROR_LOST : CONNECTION_ERROR_UNREACHABLE;
}

/* Sending */

void connection_seal(struct connection *connection)
{
    struct placeholder *placeholder = connection->placeholder;
    if (!placeholder)
        return;
    connection->placeholder = NULL;
    struct buffer *out =
        connection->state == CONNECTION_READY ? stream_output(&connection->stream) : &connection->waiting;
    placeholder->write(placeholder, out);
    buffer_move(out, &connection->gathered);
}

static void seal(struct deferred_call *call)
{
    struct connection *connection = CONTAINER_OF(call, struct connection, seal);
    struct placeholder *placeholder = connection->placeholder;
    if (!placeholder || !placeholder->stays_open || connection->first == &placeholder->exchange ||
        !placeholder->stays_open(placeholder, connection))
        connection_seal(connection);
}

void connection_reserve(struct connection *connection, struct placeholder *placeholder)
{
    connection_seal(connection);
    connection_expect(connection, &placeholder->exchange);
    connection->placeholder = placeholder;
    loop_defer(&connection->seal, PHASE_SEAL);
    /* Sockets are flushed in the order of their first output, so this keeps later clients from overtaking. */
    if (connection->state == CONNECTION_READY)
        stream_output(&connection->stream);
}

void connection_expect(struct connection *connection, struct exchange *exchange)
{
    assert(connection->state != CONNECTION_CLOSED);
    exchange->next = NULL;
    if (connection->first) {
        connection->last->next = exchange;
    } else {
        connection->first = exchange;
        connection->active_us = loop_now_us();
    }
    connection->last = exchange;
}

void connection_write(struct connection *connection, struct slice command)
{
    if (command.size >= LARGE_COMMAND)
        connection_seal(connection);
    if (connection->placeholder) {
        buffer_append(&connection->gathered, command);
        loop_defer(&connection->seal, PHASE_SEAL);
    } else if (connection->state == CONNECTION_READY) {
        stream_write(&connection->stream, command);
    } else {
        buffer_append(&connection->waiting, command);
    }
}

void connection_send(struct connection *connection, struct exchange *exchange, struct slice command)
{
    connection_expect(connection, exchange);
    connection_write(connection, command);
}

static void drop_reply(struct exchange *exchange, struct slice reply)
{
    (void)reply;
    free(exchange);
}

static void drop_failure(struct exchange *exchange, const struct connection_failure *failure)
{
    (void)failure;
    free(exchange);
}

void connection_send_ignored(struct connection *connection, struct slice command)
{
    static const struct exchange_handlers dropping = {.replied = drop_reply, .failed = drop_failure};
    struct exchange *exchange = alloc_zeroed(sizeof *exchange);
    exchange->handlers = &dropping;
    connection_send(connection, exchange, command);
}

void connection_end_output(struct connection *connection)
{
    connection_seal(connection);
    connection->ending = true;
    if (connection->state == CONNECTION_READY)
        stream_end_output(&connection->stream);
}

/* Greeting */

static void greet(struct connection *connection)
{
    struct slice rest = buffer_slice(&connection->greeting), command;
    if (frame_next(&rest, &command)) {
        stream_write(&connection->stream, command);
        buffer_consume(&connection->greeting, command.size);
        return;
    }
    connection->state = CONNECTION_READY;
    buffer_move(stream_output(&connection->stream), &connection->waiting);
    if (connection->ending)
        stream_end_output(&connection->stream);
}

void connection_learn_id(struct connection *connection, struct slice reply)
{
    if (!connection->server_id)
        connection->server_id = frame_integer(frame_field(reply, "id"));
}

static void take_greeting_reply(struct connection *connection, struct slice reply)
{
    if (!frame_is_error(reply)) {
        connection_learn_id(connection, reply);
        greet(connection);
        return;
    }
    char *reason = alloc_copy(frame_text(reply).data, frame_text(reply).size);
    close_with(connection, (struct connection_failure){.reason = reason, .refusal = reply});
    free(reason);
}

/* Receiving */

void connection_answer(struct connection *connection, struct slice reply)
{
    struct exchange *exchange = take_first(connection);
    exchange->handlers->replied(exchange, reply);
}

static void take_frame(struct connection *connection, struct slice frame)
{
    bool is_push = connection->whole && frame.data[0] == '>';
    if (connection->state == CONNECTION_GREETING) {
        take_greeting_reply(connection, frame);
    } else if ((is_push || connection->expects_pushes) && connection->handlers->pushed &&
               connection->handlers->pushed(connection, frame)) {
        return;
    } else if (connection->first && !is_push) {
        connection_answer(connection, frame);
    } else if (!is_push) {
        connection_fail(connection, "it sent a reply that nothing had asked for");
    }
}

static void begin_frame(struct connection *connection, char type)
{
    struct exchange *exchange =
        connection->state == CONNECTION_READY && type != '>' ? connection->first : NULL;
    connection->in_frame = true;
    connection->framer = (struct reply_framer){0};
    if (exchange && exchange->extra_replies)
        connection->framer.values_owed = exchange->extra_replies + 1;
    connection->whole = !exchange || !exchange->takes_pieces || connection->expects_pushes;
}

static bool must_be_kept(struct connection *connection, char type, size_t size)
{
    struct exchange *exchange = connection->first;
    bool is_reply =
        connection->state == CONNECTION_READY && exchange && type != '>' && !connection->expects_pushes;
    if (connection->whole && size >= LARGE_REPLY && is_reply && exchange->handlers->outgrown)
        connection->whole = !exchange->handlers->outgrown(exchange, size);
    return connection->whole;
}

/* Both return how many bytes they consumed, and 0 if they need more. */
static size_t read_array_header(struct connection *connection, struct slice input)
{
    const char *newline = memchr(input.data, '\n', input.size);
    if (!newline)
        return 0;
    struct slice header = {input.data, (size_t)(newline - input.data) + 1};
    connection_answer(connection, header);
    return header.size;
}

static size_t read_reply(struct connection *connection, struct slice input)
{
    if (!connection->in_frame)
        begin_frame(connection, input.data[0]);
    size_t size;
    enum frame_status status =
        reply_framer_scan(&connection->framer, slice_from(input, connection->scanned), &size);
    if (status == FRAME_MALFORMED) {
        connection_fail(connection, "it does not speak the Redis protocol");
        return 0;
    }
    size += connection->scanned;
    connection->scanned = 0;
    if (status == FRAME_COMPLETE) {
        connection->in_frame = false;
        take_frame(connection, (struct slice){input.data, size});
    } else if (must_be_kept(connection, input.data[0], size)) {
        connection->scanned = size;
        connection->stream.expected = size + connection->framer.bulk_left;
        return 0;
    } else if (size > 0) {
        connection->first->handlers->piece(connection->first, (struct slice){input.data, size});
    }
    return size;
}

static size_t on_input(struct stream *stream, struct slice input)
{
    struct connection *connection = CONTAINER_OF(stream, struct connection, stream);
    connection->active_us = connection->node->heard_us = loop_now_us();
    connection->was_answered = true;
    stream->expected = 0;
    if (!node_is_live(connection->node))
        node_note_success(connection->node);
    struct slice rest = input;
    for (size_t size = 1; size > 0 && rest.size > 0 && connection->state != CONNECTION_CLOSED;
         rest = slice_from(rest, size)) {
        bool is_ready = connection->state == CONNECTION_READY;
        if (connection->tunnel && is_ready && !connection->first)
            size = connection->handlers->pushed(connection, rest) ? rest.size : 0;
        else if (is_ready && connection->first && connection->first->opens_array && !connection->in_frame &&
                 rest.data[0] == '*')
            size = read_array_header(connection, rest);
        else
            size = read_reply(connection, rest);
    }
    if (connection->placeholder)
        loop_defer(&connection->seal, PHASE_SEAL);
    return input.size - rest.size;
}

/* Connecting */

static void on_sent(struct stream *stream)
{
    /* A large command that is still leaving is progress; more commands for a silent server are not. */
    struct connection *connection = CONTAINER_OF(stream, struct connection, stream);
    if (stream->clogged)
        connection->active_us = loop_now_us();
}

static void on_ended(struct stream *stream)
{
    connection_fail(CONTAINER_OF(stream, struct connection, stream), "the server closed the connection");
}

static void on_failed(struct stream *stream, const char *reason)
{
    connection_fail(CONTAINER_OF(stream, struct connection, stream), reason);
}

static void on_dialled(void *context, int fd, const char *error)
{
    static const struct stream_handlers handlers = {on_input, on_sent, on_ended, on_failed,
                                                    PHASE_WRITE_UPSTREAM};
    struct connection *connection = context;
    connection->dial = NULL;
    if (fd < 0) {
        connection_fail(connection, error);
        return;
    }
    const struct address *address = &connection->node->address;
    stream_open(&connection->stream, fd, address->tls ? tls_for_upstream(address) : NULL, &handlers);
    stats.upstream_connections++;
    stats.upstream_connects++;
    connection->number = ++connection->node->connects;
    connection->state = CONNECTION_GREETING;
    greet(connection);
}

static void start(struct deferred_call *call)
{
    struct connection *connection = CONTAINER_OF(call, struct connection, start);
    if (connection->state == CONNECTION_CLOSED)
        return;
    if (connection->node->address.host[0] == '\0')
        connection_fail(connection, "no sentinel has named a master yet");
    else if (node_is_backing_off(connection->node))
        connection_close(connection, connection->node->last_error);
    else
        connection->dial = dial_start(&connection->node->address, on_dialled, connection);
}

struct connection *connection_open(struct node *node, struct buffer *greeting,
                                   const struct connection_handlers *handlers, void *owner)
{
    struct connection *connection = alloc_zeroed(sizeof *connection);
    connection->node = node;
    connection->handlers = handlers;
    connection->owner = owner;
    connection->active_us = loop_now_us();
    connection->start.run = start;
    connection->seal.run = seal;
    connection->release.run = release;
    buffer_move(&connection->greeting, greeting);
    DL_APPEND(node->connections, connection);
    loop_defer(&connection->start, PHASE_WORK);
    return connection;
}

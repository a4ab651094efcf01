#include "upstream/link.h"

#include "base/stats.h"
#include "net/dial.h"
#include "net/tls.h"
#include "resp/writer.h"

#include <assert.h>
#include <stdlib.h>
#include <utlist.h>

enum {
    LARGE_COMMAND = 32 * 1024, /* not worth copying to keep a placeholder open */
    LARGE_REPLY = 4 << 20,
};

static struct exchange *take_first(struct link *link)
{
    struct exchange *exchange = link->first;
    link->first = exchange->next;
    return exchange;
}

static void release(struct chore *chore)
{
    free(CONTAINER_OF(chore, struct link, release));
}

static void close_with(struct link *link, struct link_failure failure)
{
    if (link->state == LINK_CLOSED)
        return;
    log_debug("closing a connection to %s: %s", link->node->name, failure.reason);
    failure.maybe_ran = link->state == LINK_READY;
    stats.upstream_connections -= link->stream.open ? 1 : 0;
    link->state = LINK_CLOSED;
    link->placeholder = NULL;
    DL_DELETE(link->node->links, link);
    if (link->dial)
        dial_cancel(link->dial);
    stream_close(&link->stream);
    buffer_free(&link->greeting);
    buffer_free(&link->waiting);
    buffer_free(&link->gathered);
    loop_defer(&link->release, PHASE_FREE);

    link->handlers->closed(link, &failure);
    while (link->first) {
        struct exchange *exchange = take_first(link);
        exchange->handlers->failed(exchange, &failure);
    }
}

void link_close(struct link *link, const char *reason)
{
    close_with(link, (struct link_failure){.reason = reason});
}

void link_close_all(struct node *node, const char *reason)
{
    /* Handlers may open new links, which join the end of the list and must stay. */
    struct link *link;
    DL_FOREACH (node->links, link)
        link->condemned = true;
    while (node->links && node->links->condemned)
        link_close(node->links, reason);
}

void link_fail(struct link *link, const char *reason)
{
    if (link->state != LINK_READY) {
        stats.upstream_failures++;
        node_note_failure(link->node, reason);
    } else if (link->first && !link->ending) {
        stats.upstream_failures++;
        log_warning("lost a connection to %s: %s", link->node->name, reason);
    }
    link_close(link, reason);
}

void link_failure_reply(const struct link_failure *failure, struct buffer *out)
{
    if (failure->refusal.size > 0)
        buffer_append(out, failure->refusal);
    else if (failure->maybe_ran)
        resp_error(out, "ERR lcnproxy lost its connection to Redis (%s); the command may have run",
                   failure->reason);
    else
        resp_error(out, "ERR lcnproxy cannot reach Redis (%s)", failure->reason);
}

/* Sending */

void link_seal(struct link *link)
{
    struct placeholder *placeholder = link->placeholder;
    if (!placeholder)
        return;
    link->placeholder = NULL;
    struct buffer *out = link->state == LINK_READY ? stream_output(&link->stream) : &link->waiting;
    placeholder->write(placeholder, out);
    buffer_move(out, &link->gathered);
}

static void seal(struct chore *chore)
{
    link_seal(CONTAINER_OF(chore, struct link, seal));
}

void link_reserve(struct link *link, struct placeholder *placeholder)
{
    link_seal(link);
    link_expect(link, &placeholder->exchange);
    link->placeholder = placeholder;
    loop_defer(&link->seal, PHASE_SEAL);
    /* Links are written to in the order of their first commands, so no later client overtakes this one. */
    if (link->state == LINK_READY)
        stream_output(&link->stream);
}

void link_expect(struct link *link, struct exchange *exchange)
{
    assert(link->state != LINK_CLOSED);
    exchange->next = NULL;
    if (link->first) {
        link->last->next = exchange;
    } else {
        link->first = exchange;
        link->active_us = loop_now_us();
    }
    link->last = exchange;
}

void link_write(struct link *link, struct slice command)
{
    if (command.size >= LARGE_COMMAND)
        link_seal(link);
    if (link->placeholder)
        buffer_append(&link->gathered, command);
    else if (link->state == LINK_READY)
        stream_write(&link->stream, command);
    else
        buffer_append(&link->waiting, command);
}

void link_send(struct link *link, struct exchange *exchange, struct slice command)
{
    link_expect(link, exchange);
    link_write(link, command);
}

static void drop_reply(struct exchange *exchange, struct slice reply)
{
    (void)reply;
    free(exchange);
}

static void drop_failure(struct exchange *exchange, const struct link_failure *failure)
{
    (void)failure;
    free(exchange);
}

void link_send_ignored(struct link *link, struct slice command)
{
    static const struct exchange_handlers dropping = {.replied = drop_reply, .failed = drop_failure};
    struct exchange *exchange = alloc_zeroed(sizeof *exchange);
    exchange->handlers = &dropping;
    link_send(link, exchange, command);
}

void link_end_output(struct link *link)
{
    link_seal(link);
    link->ending = true;
    if (link->state == LINK_READY)
        stream_end_output(&link->stream);
}

/* Greeting */

static void greet(struct link *link)
{
    struct slice rest = buffer_slice(&link->greeting), command;
    if (frame_next(&rest, &command)) {
        stream_write(&link->stream, command);
        buffer_consume(&link->greeting, command.size);
        return;
    }
    link->state = LINK_READY;
    buffer_move(stream_output(&link->stream), &link->waiting);
    if (link->ending)
        stream_end_output(&link->stream);
}

static void take_greeting_reply(struct link *link, struct slice reply)
{
    if (!frame_is_error(reply)) {
        if (!link->server_id)
            link->server_id = frame_integer(frame_field(reply, "id"));
        greet(link);
        return;
    }
    char *reason = alloc_copy(frame_text(reply).data, frame_text(reply).size);
    close_with(link, (struct link_failure){.reason = reason, .refusal = reply});
    free(reason);
}

/* Receiving */

void link_answer(struct link *link, struct slice reply)
{
    struct exchange *exchange = take_first(link);
    exchange->handlers->replied(exchange, reply);
}

static void take_frame(struct link *link, struct slice frame)
{
    bool is_push = link->whole && frame.data[0] == '>';
    if (link->state == LINK_GREETING) {
        take_greeting_reply(link, frame);
    } else if ((is_push || link->expects_pushes) && link->handlers->pushed &&
               link->handlers->pushed(link, frame)) {
        return;
    } else if (link->first && !is_push) {
        link_answer(link, frame);
    } else if (!is_push) {
        link_fail(link, "it sent a reply that nothing had asked for");
    }
}

static void begin_frame(struct link *link, char type)
{
    struct exchange *exchange = link->state == LINK_READY && type != '>' ? link->first : NULL;
    link->in_frame = true;
    link->framer = (struct reply_framer){0};
    if (exchange && exchange->extra_replies)
        link->framer.values_owed = exchange->extra_replies + 1;
    link->whole = !exchange || !exchange->takes_pieces || link->expects_pushes;
}

static bool must_be_kept(struct link *link, char type, size_t size)
{
    struct exchange *exchange = link->first;
    bool is_reply = link->state == LINK_READY && exchange && type != '>' && !link->expects_pushes;
    if (link->whole && size >= LARGE_REPLY && is_reply && exchange->handlers->outgrown)
        link->whole = !exchange->handlers->outgrown(exchange, size);
    return link->whole;
}

/* Both return how many bytes they consumed, and 0 if they need more. */
static size_t read_array_header(struct link *link, struct slice input)
{
    const char *newline = memchr(input.data, '\n', input.size);
    if (!newline)
        return 0;
    struct slice header = {input.data, (size_t)(newline - input.data) + 1};
    link_answer(link, header);
    return header.size;
}

static size_t read_reply(struct link *link, struct slice input)
{
    if (!link->in_frame)
        begin_frame(link, input.data[0]);
    size_t size;
    enum frame_status status = reply_framer_scan(&link->framer, slice_from(input, link->scanned), &size);
    if (status == FRAME_MALFORMED) {
        link_fail(link, "it does not speak the Redis protocol");
        return 0;
    }
    size += link->scanned;
    link->scanned = 0;
    if (status == FRAME_COMPLETE) {
        link->in_frame = false;
        take_frame(link, (struct slice){input.data, size});
    } else if (must_be_kept(link, input.data[0], size)) {
        link->scanned = size;
        link->stream.expected = size + link->framer.bulk_left;
        return 0;
    } else if (size > 0) {
        link->first->handlers->piece(link->first, (struct slice){input.data, size});
    }
    return size;
}

static size_t on_input(struct stream *stream, struct slice input)
{
    struct link *link = CONTAINER_OF(stream, struct link, stream);
    link->active_us = loop_now_us();
    stream->expected = 0;
    if (link->node->failures)
        node_note_success(link->node);
    struct slice rest = input;
    for (size_t size = 1; size > 0 && rest.size > 0 && link->state != LINK_CLOSED;
         rest = slice_from(rest, size)) {
        bool is_ready = link->state == LINK_READY;
        if (link->tunnel && is_ready && !link->first)
            size = link->handlers->pushed(link, rest) ? rest.size : 0;
        else if (is_ready && link->first && link->first->opens_array && !link->in_frame &&
                 rest.data[0] == '*')
            size = read_array_header(link, rest);
        else
            size = read_reply(link, rest);
    }
    return input.size - rest.size;
}

/* Connecting */

static void on_sent(struct stream *stream)
{
    /* A large command that is still leaving is progress; more commands for a silent server are not. */
    struct link *link = CONTAINER_OF(stream, struct link, stream);
    if (stream->clogged)
        link->active_us = loop_now_us();
}

static void on_ended(struct stream *stream)
{
    link_fail(CONTAINER_OF(stream, struct link, stream), "the server closed the connection");
}

static void on_failed(struct stream *stream, const char *reason)
{
    link_fail(CONTAINER_OF(stream, struct link, stream), reason);
}

static void on_dialled(void *context, int fd, const char *error)
{
    static const struct stream_handlers handlers = {on_input, on_sent, on_ended, on_failed,
                                                    PHASE_WRITE_UPSTREAM};
    struct link *link = context;
    link->dial = NULL;
    if (fd < 0) {
        link_fail(link, error);
        return;
    }
    const struct address *address = &link->node->address;
    stream_open(&link->stream, fd, address->tls ? tls_for_upstream(address) : NULL, &handlers);
    stats.upstream_connections++;
    stats.upstream_connects++;
    link->state = LINK_GREETING;
    greet(link);
}

static void start(struct chore *chore)
{
    struct link *link = CONTAINER_OF(chore, struct link, start);
    if (link->state == LINK_CLOSED)
        return;
    if (link->node->address.host[0] == '\0')
        link_close(link, "no sentinel has named a master yet");
    else if (node_is_backing_off(link->node))
        link_close(link, link->node->last_error);
    else
        link->dial = dial_start(&link->node->address, on_dialled, link);
}

struct link *link_open(struct node *node, struct buffer *greeting, const struct link_handlers *handlers,
                       void *owner)
{
    struct link *link = alloc_zeroed(sizeof *link);
    link->node = node;
    link->handlers = handlers;
    link->owner = owner;
    link->active_us = loop_now_us();
    link->start.run = start;
    link->seal.run = seal;
    link->release.run = release;
    buffer_move(&link->greeting, greeting);
    DL_APPEND(node->links, link);
    loop_defer(&link->start, PHASE_WORK);
    return link;
}

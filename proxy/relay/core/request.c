#include "relay/core/request.h"

#include "relay/core/client.h"
#include "resp/reply_framer.h"
#include "upstream/connection.h"

#include <stdlib.h>
#include <utlist.h>

enum {
#ifdef SANITIZING_ADDRESSES
    MOST_SPARES = 0,
#else
    MOST_SPARES = 8192,
#endif
};

void (*request_observer)(struct request *request, int64_t duration_us);
void (*request_use_observer)(const struct client *client, int db, const struct command *command,
                             struct args args);

static struct request *spares;
static size_t spare_count, live_count, held_bytes;

/* Records */

size_t request_record_bytes(void)
{
    return live_count * sizeof(struct request) + held_bytes;
}

static void charge(struct request *request, size_t size)
{
    request->size += size;
    request->client->queued_bytes += size;
}

static void hold(struct request *request, size_t size)
{
    charge(request, size - request->held);
    held_bytes += size - request->held;
    request->held = size;
}

static struct request *allocate(struct client *client)
{
    struct request *request = spares;
    if (request) {
        spares = request->next;
        spare_count--;
    } else {
        request = alloc_resize(NULL, sizeof *request);
    }
    memset(request, 0, offsetof(struct request, short_frame));
    request->client = client;
    request->db = client->session->db;
    request->protocol = client->session->protocol;
    request->slot = NO_SLOT;
    request->started_us = loop_now_us();
    live_count++;
    client->queued++;
    charge(request, sizeof *request);
    return request;
}

static void release(struct request *request)
{
    request->client->reply_bytes -= request->reply_charged;
    if (request->session)
        session_release(request->session);
    if (request->stamping != STAMPING_NONE) {
        stamp_release(&request->stamp);
        stamp_memory_release(&request->claim);
    }
    buffer_free(&request->reply);
    buffer_free(&request->kept);
    buffer_free(&request->rewritten);
    buffer_free(&request->excerpt);
    buffer_free(&request->given);
    live_count--;
    if (spare_count == MOST_SPARES) {
        free(request);
        return;
    }
    LL_PREPEND(spares, request);
    spare_count++;
}

struct request *request_new(struct client *client, struct slice frame)
{
    struct request *request = allocate(client);
    request->frame = frame;
    charge(request, frame.size);
    DL_APPEND(client->queue, request);
    return request;
}

/* Makes one block: room for the arguments, which the caller fills, then the frame that they point into. */
static void copy_frame(struct request *request, size_t word_count)
{
    size_t slices_size = word_count * sizeof(struct slice);
    char *block = buffer_reserve(&request->kept, slices_size + request->frame.size);
    charge(request, request->kept.capacity - request->frame.size);
    request->kept.end = slices_size;
    buffer_append(&request->kept, request->frame);
    request->frame.data = block + slices_size;
    request->args = (struct args){(struct slice *)(void *)block, word_count};
}

static void keep_and_read_words(struct request *request)
{
    struct slice words, word;
    size_t count;
    if (!frame_open(request->frame, &words, &count))
        return;
    copy_frame(request, count);
    frame_open(request->frame, &words, &count);
    for (size_t i = 0; i < count && frame_next(&words, &word); i++)
        request->args.at[i] = frame_text(word);
}

struct request *request_new_helper(struct request *parent, struct slice frame, reply_handler on_reply)
{
    struct request *request = request_new(parent->client, frame);
    request->silent = true;
    request->context = parent;
    request->on_reply = on_reply;
    request->node = parent->node;
    request->slot = parent->slot;
    if (parent->session)
        request->session = session_retain(parent->session);
    keep_and_read_words(request);
    return request;
}

void request_keep(struct request *request)
{
    if (request->kept.block || request->frame.size == 0)
        return;
    struct args old_args = request->args;
    const char *old_frame = request->frame.data;
    copy_frame(request, old_args.count);
    for (size_t i = 0; i < old_args.count; i++) {
        size_t offset = (size_t)(old_args.at[i].data - old_frame);
        assert(offset < request->frame.size);
        request->args.at[i] = (struct slice){request->frame.data + offset, old_args.at[i].size};
    }
}

void request_rewrite(struct request *request, struct buffer *command)
{
    request_keep(request);
    buffer_free(&request->rewritten);
    buffer_move(&request->rewritten, command);
    charge(request, request->rewritten.capacity);
    request->frame = buffer_slice(&request->rewritten);
}

void request_rewrite_as(struct request *request, struct words *words)
{
    struct buffer command = {0};
    words_finish(words, &command);
    request_rewrite(request, &command);
}

/* Transactions */

struct request *request_set_aside(struct request *request)
{
    struct client *client = request->client;
    struct request *stand_in = allocate(client);
    hold(request, 0);
    DL_REPLACE_ELEM(client->queue, request, stand_in);
    request_move(request, REQUEST_SET_ASIDE);
    client->queued--;
    client->queued_bytes -= request->size;
    client->set_aside_bytes += request->size;
    return stand_in;
}

void request_requeue(struct request *request)
{
    struct client *client = request->client;
    request_move(request, REQUEST_HANDLING);
    DL_APPEND(client->queue, request);
    client->queued++;
    client->queued_bytes += request->size;
    client->set_aside_bytes -= request->size;
}

/* Replies */

static void charge_reply(struct request *request)
{
    request->client->reply_bytes += buffer_size(&request->reply) - request->reply_charged;
    request->reply_charged = buffer_size(&request->reply);
}

static void answer_finished_heads(struct client *client)
{
    for (struct request *head; (head = client->queue) && head->state == REQUEST_DONE;) {
        DL_DELETE(client->queue, head);
        client->queued--;
        client->queued_bytes -= head->size;
        if (buffer_size(&head->reply) > 0 && !head->silent && client->stream.open)
            buffer_move(stream_output(&client->stream), &head->reply);
        release(head);
    }
    if (!client->queue || client->backlogged || client->trailing > 0)
        client_wake(client);
}

static void note_call(struct request *request)
{
    int64_t duration_us = loop_now_us() - request->started_us;
    command_note_call(request->command, duration_us);
    if (request_observer)
        request_observer(request, request->flags & HANDLING_BLOCKS ? 0 : duration_us);
}

void request_hang_up(struct request *request)
{
    for (struct request *later = request->next; later && !later->is_cut_off; later = later->next) {
        later->is_cut_off = true;
        later->silent |= !later->finished; /* a part's reply goes to the whole */
    }
    client_wind_down(request->client, CLIENT_STRANDED);
}

void request_cannot_reach(struct request *request, struct slice reason, struct buffer *out)
{
    resp_error(out, "LOADING lcnproxy cannot reach Redis (%.*s)", (int)reason.size, reason.data);
    request_hang_up(request);
}

/* A verb or a sign-in that fails for want of a connection ends as a forwarded command does. */
static void note_own_error(struct request *request)
{
    struct transaction *transaction = &request->client->transaction;
    struct slice reason;
    enum connection_error error = connection_error_of(frame_text(buffer_slice(&request->reply)), &reason);
    if (error != CONNECTION_ERROR_NONE) {
        struct buffer reply = {0};
        request_cannot_reach(request, reason, &reply);
        buffer_free(&request->reply);
        request->reply = reply;
        request->silent |= error == CONNECTION_ERROR_LOST;
    }
    /* Redis aborts a transaction in which it refused a command, and the proxy's refusals count the same. */
    if (transaction->state == TRANSACTION_OPEN)
        transaction->state = TRANSACTION_REFUSED;
}

void request_finish(struct request *request)
{
    struct client *client = request->client;
    if (request->state == REQUEST_SET_ASIDE) {
        client->set_aside_bytes -= request->size;
        release(request);
        return;
    }
    if (request->command && !request->finished)
        note_call(request);
    if (!request->answered && frame_is_error(buffer_slice(&request->reply)))
        note_own_error(request);
    request->interrupt = NULL;
    request_move(request, REQUEST_DONE);
    charge_reply(request);
    if (request->held > 0)
        hold(request, 0);
    if (!request->answered && request->reply_charged > MODEST_SIZE)
        memory_check_own_reply(client, request->reply_charged);
    if (request->finished)
        request->finished(request);
    else if (request == client->queue)
        answer_finished_heads(client);
}

void request_fail(struct request *request, const char *format, ...)
{
    /* The message may quote the reply so far. */
    struct buffer error = {0};
    va_list values;
    va_start(values, format);
    resp_verror(&error, format, values);
    va_end(values);
    buffer_free(&request->reply);
    request->reply = error;
    request_finish(request);
}

bool request_is_abandoned(const struct request *request)
{
    return request->client->state == CLIENT_CLOSED;
}

bool request_client_has_left(const struct request *request)
{
    return client_has_left(request->client);
}

bool request_may_hold(struct request *request, size_t size)
{
    if (request->state == REQUEST_SET_ASIDE)
        return true;
    hold(request, 0);
    charge_reply(request);
    bool has_room = size + request->reply_charged <= MODEST_SIZE || memory_has_spare(request->client, size);
    hold(request, has_room ? size : 0);
    return has_room;
}

void request_fail_for_memory(struct request *request)
{
    request_fail(request, "ERR lcnproxy has no room for this reply within client-buffer-limit and "
                          "total-buffer-limit. Ask for less, try again later, or raise them");
}

void request_deliver(struct request *request, struct slice bytes)
{
    if (request->silent || request_is_abandoned(request))
        return;
    if (request == request->client->queue && !request->reply.block && request->answered) {
        stream_write(&request->client->stream, bytes);
    } else {
        buffer_append(&request->reply, bytes);
        charge_reply(request);
    }
}

void request_answer(struct request *request, struct slice reply)
{
    request_deliver(request, reply);
    request_finish(request);
}

void request_push(struct client *client, struct slice frame)
{
    struct request *behind = NULL;
    for (struct request *request = client->queue;
         request && (request->answered || request->state == REQUEST_DONE); request = request->next)
        behind = request;
    if (!behind) {
        stream_write(&client->stream, frame);
        return;
    }
    /* Pushes that follow each other share a record, or each would be one more to walk past. */
    if (behind->state == REQUEST_DONE && !behind->silent && !behind->finished) {
        buffer_append(&behind->reply, frame);
        charge_reply(behind);
        return;
    }
    struct request *push = allocate(client);
    push->answered = true;
    buffer_append(&push->reply, frame);
    DL_APPEND_ELEM(client->queue, behind, push);
    request_finish(push);
}

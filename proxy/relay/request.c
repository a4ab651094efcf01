#include "relay/request.h"

#include "relay/client.h"
#include "relay/pool.h"
#include "resp/reply_framer.h"

#include <stdlib.h>
#include <utlist.h>

enum {
#ifdef SANITIZING_ADDRESSES
    MOST_SPARES = 0,
#else
    MOST_SPARES = 8192,
#endif
};

static struct request *spares;
static size_t spare_count;

static struct request *allocate(struct client *client)
{
    struct request *request = spares;
    if (request) {
        spares = request->next;
        spare_count--;
    } else {
        request = alloc_resize(NULL, sizeof *request);
    }
    *request = (struct request){.client = client,
                                .db = client->pool->db,
                                .protocol = client->pool->protocol,
                                .slot = NO_SLOT,
                                .started_us = loop_now_us()};
    return request;
}

static void release(struct request *request)
{
    if (request->pool)
        pool_release(request->pool);
    stamp_release(&request->stamp);
    buffer_free(&request->reply);
    buffer_free(&request->kept);
    buffer_free(&request->rewritten);
    if (spare_count == MOST_SPARES) {
        free(request);
        return;
    }
    LL_PREPEND(spares, request);
    spare_count++;
}

void request_requeue(struct request *request)
{
    struct client *client = request->client;
    request->set_aside = false;
    DL_APPEND(client->queue, request);
    client->queued++;
}

struct request *request_new(struct client *client)
{
    struct request *request = allocate(client);
    request_requeue(request);
    return request;
}

struct request *request_new_helper(struct request *parent, struct slice frame, request_edit edit)
{
    struct request *request = request_new(parent->client);
    request->silent = true;
    request->context = parent;
    request->edit = edit;
    request->node = parent->node;
    request->slot = parent->slot;
    if (parent->pool)
        request->pool = pool_retain(parent->pool);
    request->frame = frame;
    request_keep(request);
    return request;
}

struct request *request_set_aside(struct request *request)
{
    struct request *stand_in = allocate(request->client);
    DL_REPLACE_ELEM(request->client->queue, request, stand_in);
    request->set_aside = true;
    stand_in->size = request->size;
    request->size = 0;
    return stand_in;
}

void request_keep(struct request *request)
{
    struct slice words, word;
    size_t count;
    if (request->kept.block || !frame_open(request->frame, &words, &count))
        return;
    /* One block: the slices, then the frame that they point into. */
    size_t slices_size = count * sizeof(struct slice);
    char *block = buffer_reserve(&request->kept, slices_size + request->frame.size);
    request->kept.end = slices_size;
    buffer_append(&request->kept, request->frame);
    request->frame.data = block + slices_size;
    request->args = (struct args){(struct slice *)(void *)block, count};
    frame_open(request->frame, &words, &count);
    for (size_t i = 0; frame_next(&words, &word); i++)
        request->args.at[i] = frame_text(word);
}

void request_rewrite(struct request *request, struct buffer *command)
{
    request_keep(request);
    buffer_free(&request->rewritten);
    buffer_move(&request->rewritten, command);
    request->frame = buffer_slice(&request->rewritten);
}

void request_rewrite_as(struct request *request, struct words *words)
{
    struct buffer command = {0};
    words_finish(words, &command);
    request_rewrite(request, &command);
}

static void answer_finished_heads(struct client *client)
{
    for (struct request *head; (head = client->queue) && head->state == REQUEST_DONE;) {
        DL_DELETE(client->queue, head);
        client->queued--;
        client->queued_bytes -= head->size;
        client->reply_bytes -= buffer_size(&head->reply);
        if (buffer_size(&head->reply) > 0 && !head->silent && client->stream.open)
            buffer_move(stream_output(&client->stream), &head->reply);
        release(head);
    }
    if (!client->queue || client->waiting)
        client_wake(client);
}

void request_finish(struct request *request)
{
    struct client *client = request->client;
    if (request->set_aside) {
        release(request);
        return;
    }
    if (request->command && !request->finished)
        command_note_call(request->command, loop_now_us() - request->started_us);
    /* Redis aborts a transaction in which it refused a command, and the proxy's refusals count the same. */
    if (client->transaction.open && !request->answered && frame_is_error(buffer_slice(&request->reply)))
        client->transaction.refused = true;
    request->state = REQUEST_DONE;
    client->reply_bytes += buffer_size(&request->reply);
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
    return !request->client->stream.open;
}

void request_deliver(struct request *request, struct slice bytes)
{
    if (request->silent)
        return;
    if (request == request->client->queue && !request->reply.block && request->answered)
        stream_write(&request->client->stream, bytes);
    else
        buffer_append(&request->reply, bytes);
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
    struct request *push = allocate(client);
    push->answered = true;
    buffer_append(&push->reply, frame);
    DL_APPEND_ELEM(client->queue, behind, push);
    client->queued++;
    request_finish(push);
}

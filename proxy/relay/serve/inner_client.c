#include "relay/serve/inner_client.h"

#include "net/stream.h"
#include "relay/serve/serve.h"
#include "resp/reply_framer.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <utlist.h>

struct call {
    inner_reply done;
    void *context;
    struct call *prev, *next;
};

struct inner_client {
    struct stream stream;
    struct reply_framer framer;
    size_t scanned; /* how much of the input the framer has seen */
    struct call *calls;
    struct deferred_call fail, release;
};

static void answer_first(struct inner_client *client, struct slice reply)
{
    struct call *call = client->calls;
    DL_DELETE(client->calls, call);
    call->done(call->context, reply);
    free(call);
}

static void hang_up(struct inner_client *client)
{
    stream_close(&client->stream);
    while (client->calls)
        answer_first(client, SLICE("-ERR the connection is closed\r\n"));
}

static size_t on_input(struct stream *stream, struct slice input)
{
    struct inner_client *client = CONTAINER_OF(stream, struct inner_client, stream);
    struct slice rest = input;
    while (stream->open && rest.size > 0) {
        size_t size;
        enum frame_status status =
            reply_framer_scan(&client->framer, slice_from(rest, client->scanned), &size);
        client->scanned += size;
        if (status != FRAME_COMPLETE)
            break;
        if (client->calls && rest.data[0] != '>')
            answer_first(client, (struct slice){rest.data, client->scanned});
        rest = slice_from(rest, client->scanned);
        client->scanned = 0;
    }
    return input.size - rest.size;
}

static void on_sent(struct stream *stream)
{
    (void)stream;
}

static void on_ended(struct stream *stream)
{
    hang_up(CONTAINER_OF(stream, struct inner_client, stream));
}

static void on_failed(struct stream *stream, const char *reason)
{
    (void)reason;
    on_ended(stream);
}

static void fail(struct deferred_call *call)
{
    hang_up(CONTAINER_OF(call, struct inner_client, fail));
}

static void release(struct deferred_call *call)
{
    free(CONTAINER_OF(call, struct inner_client, release));
}

struct inner_client *inner_client_open(const char *peer, bool local)
{
    static const struct stream_handlers handlers = {on_input, on_sent, on_ended, on_failed,
                                                    PHASE_WRITE_CLIENTS};
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) != 0)
        return NULL;
    struct inner_client *client = alloc_zeroed(sizeof *client);
    stream_open(&client->stream, ends[0], NULL, &handlers);
    client->fail.run = fail;
    client->release.run = release;
    serve_accept(&(struct accepted){.fd = ends[1], .local = local, .peer = peer});
    return client;
}

void inner_client_send(struct inner_client *client, struct words *command, inner_reply done, void *context)
{
    struct call *call = alloc_zeroed(sizeof *call);
    *call = (struct call){.done = done, .context = context};
    DL_APPEND(client->calls, call);
    if (client->stream.open) {
        words_finish(command, stream_output(&client->stream));
    } else {
        words_free(command);
        loop_defer(&client->fail, PHASE_WORK);
    }
}

void inner_client_close(struct inner_client *client)
{
    hang_up(client);
    loop_defer(&client->release, PHASE_FREE);
}

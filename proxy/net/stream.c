#include "net/stream.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent_ssl.h>
#include <event2/event.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    READ_SIZE = 256 * 1024,
    WRITE_AT_ONCE = 32 * 1024,      /* from this size on, a system call is cheaper than a copy */
    LARGEST_TRUSTED_HINT = 4 << 20, /* a peer that only announces a size gets no more memory than this */
    HEAD_START = 4 * 1024, /* Redis can be at work on this much while the rest of a busy turn is read */
    TLS_WINDOW = 256 * 1024,
};

/* Input is read here unless some is left over, so a connection at rest holds no buffer. */
static char scratch[READ_SIZE];

static bool is_transient(int error)
{
    return error == EAGAIN || error == EINTR;
}

/* Reading */

static size_t offer(struct stream *stream, struct slice bytes)
{
    stream->offering = true;
    size_t consumed = stream->handlers->input(stream, bytes);
    stream->offering = false;
    if (!stream->open)
        buffer_free(&stream->in);
    return consumed;
}

void stream_replay(struct stream *stream)
{
    if (!stream->open)
        return;
    size_t consumed = offer(stream, buffer_slice(&stream->in));
    if (stream->open)
        buffer_consume(&stream->in, consumed);
}

static size_t awaited_size(const struct stream *stream, size_t received)
{
    size_t missing = stream->expected > received ? stream->expected - received : 0;
    return missing < LARGEST_TRUSTED_HINT ? missing : LARGEST_TRUSTED_HINT;
}

static ssize_t read_fresh(struct stream *stream)
{
    ssize_t size = recv(stream->fd, scratch, sizeof scratch, 0);
    if (size <= 0)
        return size;
    struct slice bytes = {scratch, (size_t)size};
    struct slice rest = slice_from(bytes, offer(stream, bytes));
    if (stream->open && rest.size > 0) {
        buffer_reserve(&stream->in, rest.size + awaited_size(stream, rest.size));
        buffer_append(&stream->in, rest);
    }
    return size;
}

static ssize_t read_more(struct stream *stream)
{
    struct buffer *in = &stream->in;
    size_t awaited = awaited_size(stream, buffer_size(in));
    size_t wanted = buffer_size(in) < READ_SIZE ? buffer_size(in) : READ_SIZE;
    char *space = buffer_reserve(in, awaited > wanted ? awaited : wanted);
    size_t room = in->capacity - in->end, most = awaited + READ_SIZE;
    ssize_t size = recv(stream->fd, space, room < most ? room : most, 0);
    if (size > 0) {
        in->end += (size_t)size;
        stream_replay(stream);
    }
    return size;
}

static void reach_end(struct stream *stream)
{
    stream_pause(stream, true);
    stream->at_end = true;
    stream->handlers->ended(stream);
}

static void on_readable(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    struct stream *stream = context;
    ssize_t size = buffer_size(&stream->in) ? read_more(stream) : read_fresh(stream);
    if (size == 0)
        reach_end(stream);
    else if (size < 0 && !is_transient(errno))
        stream->handlers->failed(stream, strerror(errno));
}

/* Sending what waits */

static void set_clogged(struct stream *stream, bool clogged)
{
    if (clogged && !stream->clogged)
        event_add(&stream->writable, NULL);
    else if (!clogged && stream->clogged)
        event_del(&stream->writable);
    stream->clogged = clogged;
}

static void note_sent(struct stream *stream)
{
    if (stream->ending && stream_unsent(stream) == 0)
        shutdown(stream->fd, SHUT_WR);
    stream->handlers->sent(stream);
}

static void send_output(struct stream *stream)
{
    struct slice bytes = buffer_slice(&stream->out);
    ssize_t size = bytes.size ? send(stream->fd, bytes.data, bytes.size, MSG_NOSIGNAL) : 0;
    if (size < 0 && !is_transient(errno)) {
        stream->handlers->failed(stream, strerror(errno));
        return;
    }
    buffer_consume(&stream->out, size > 0 ? (size_t)size : 0);
    set_clogged(stream, buffer_size(&stream->out) > 0);
    note_sent(stream);
}

static void on_writable(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    send_output(context);
}

/* TLS, which a bufferevent does */

/* Only a window of the output is handed over, so that the rest counts against the limits on buffers. */
static void send_tls_output(struct stream *stream)
{
    struct slice bytes = buffer_slice(&stream->out);
    size_t room = TLS_WINDOW - evbuffer_get_length(bufferevent_get_output(stream->tls));
    size_t size = bytes.size < room ? bytes.size : room;
    if (size > 0)
        bufferevent_write(stream->tls, bytes.data, size);
    buffer_consume(&stream->out, size);
    stream->clogged = size < bytes.size;
    note_sent(stream);
}

static void on_tls_input(struct bufferevent *tls, void *context)
{
    struct stream *stream = context;
    size_t size = evbuffer_get_length(bufferevent_get_input(tls));
    char *space = buffer_reserve(&stream->in, size);
    stream->in.end += bufferevent_read(tls, space, size);
    stream_replay(stream);
}

static void on_tls_sent(struct bufferevent *tls, void *context)
{
    (void)tls;
    send_tls_output(context);
}

static const char *tls_failure(struct bufferevent *tls)
{
    long verdict = SSL_get_verify_result(bufferevent_openssl_get_ssl(tls));
    if (verdict != X509_V_OK)
        return X509_verify_cert_error_string(verdict);
    const char *reason = ERR_reason_error_string(bufferevent_get_openssl_error(tls));
    return reason ? reason : "the TLS connection broke";
}

/* libevent reports any close as an end, and stops both directions. The peer may only have half-closed, so
 * writing is started again; a second end then means that it is gone. */
static void on_tls_event(struct bufferevent *tls, short events, void *context)
{
    struct stream *stream = context;
    stream->has_shaken_hands |= (events & BEV_EVENT_CONNECTED) != 0;
    if (!(events & (BEV_EVENT_EOF | BEV_EVENT_ERROR)))
        return;
    if ((events & (BEV_EVENT_ERROR | BEV_EVENT_WRITING)) || stream->at_end) {
        stream->handlers->failed(stream, tls_failure(tls));
        return;
    }
    bufferevent_enable(tls, EV_WRITE);
    reach_end(stream);
}

static void open_tls(struct stream *stream, SSL *ssl)
{
    stream->tls = bufferevent_openssl_socket_new(loop_base(), stream->fd, ssl,
                                                 SSL_is_server(ssl) ? BUFFEREVENT_SSL_ACCEPTING
                                                                    : BUFFEREVENT_SSL_CONNECTING,
                                                 BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS);
    bufferevent_openssl_set_allow_dirty_shutdown(stream->tls, 1);
    bufferevent_set_max_single_read(stream->tls, READ_SIZE);
    bufferevent_set_max_single_write(stream->tls, TLS_WINDOW);
    bufferevent_setwatermark(stream->tls, EV_WRITE, TLS_WINDOW / 4, 0);
    bufferevent_setcb(stream->tls, on_tls_input, on_tls_sent, on_tls_event, stream);
    bufferevent_enable(stream->tls, EV_READ | EV_WRITE);
}

/* Opening and closing */

static void flush(struct deferred_call *call)
{
    struct stream *stream = CONTAINER_OF(call, struct stream, flush);
    stream->send_at = stream->handlers->write_phase == PHASE_WRITE_UPSTREAM ? HEAD_START : WRITE_AT_ONCE;
    if (!stream->open || stream->clogged)
        return;
    if (stream->tls)
        send_tls_output(stream);
    else
        send_output(stream);
}

void stream_open(struct stream *stream, int fd, SSL *ssl, const struct stream_handlers *handlers)
{
    *stream = (struct stream){
        .handlers = handlers, .fd = fd, .open = true, .send_at = WRITE_AT_ONCE, .flush.run = flush};
    if (ssl) {
        open_tls(stream, ssl);
        return;
    }
    event_assign(&stream->readable, loop_base(), fd, EV_READ | EV_PERSIST, on_readable, stream);
    event_assign(&stream->writable, loop_base(), fd, EV_WRITE | EV_PERSIST, on_writable, stream);
    event_add(&stream->readable, NULL);
}

void stream_close(struct stream *stream)
{
    if (!stream->open)
        return;
    stream->open = false;
    if (stream->tls) {
        SSL_shutdown(bufferevent_openssl_get_ssl(stream->tls));
        ERR_clear_error(); /* or another connection would be blamed */
        bufferevent_free(stream->tls);
        stream->tls = NULL;
    } else {
        event_del(&stream->readable);
        event_del(&stream->writable);
        close(stream->fd);
    }
    buffer_free(&stream->out);
    if (!stream->offering)
        buffer_free(&stream->in);
}

/* For the owner */

struct buffer *stream_output(struct stream *stream)
{
    loop_defer(&stream->flush, stream->handlers->write_phase);
    return &stream->out;
}

/* Returns what is left of `bytes`. A failure is left for the flush to meet again and report. */
static struct slice send_at_once(struct stream *stream, struct slice bytes)
{
    struct slice queued = buffer_slice(&stream->out);
    struct iovec parts[] = {{(void *)queued.data, queued.size}, {(void *)bytes.data, bytes.size}};
    ssize_t result = sendmsg(stream->fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_NOSIGNAL);
    size_t sent = result > 0 ? (size_t)result : 0;
    size_t of_queued = sent < queued.size ? sent : queued.size;
    buffer_consume(&stream->out, of_queued);
    set_clogged(stream, sent < queued.size + bytes.size);
    return slice_from(bytes, sent - of_queued);
}

void stream_write(struct stream *stream, struct slice bytes)
{
    if (!stream->open)
        return;
    if (buffer_size(&stream->out) + bytes.size >= stream->send_at && !stream->clogged && !stream->tls) {
        bytes = send_at_once(stream, bytes);
        stream->send_at = stream->send_at < WRITE_AT_ONCE ? stream->send_at * 2 : WRITE_AT_ONCE;
    }
    buffer_append(stream_output(stream), bytes);
}

size_t stream_unsent(const struct stream *stream)
{
    return buffer_size(&stream->out) +
           (stream->tls ? evbuffer_get_length(bufferevent_get_output(stream->tls)) : 0);
}

void stream_pause(struct stream *stream, bool paused)
{
    if (paused == stream->paused || !stream->open || stream->at_end)
        return;
    stream->paused = paused;
    if (stream->tls && paused)
        bufferevent_disable(stream->tls, EV_READ);
    else if (stream->tls)
        bufferevent_enable(stream->tls, EV_READ);
    else if (paused)
        event_del(&stream->readable);
    else
        event_add(&stream->readable, NULL);
}

bool stream_is_shaking_hands(const struct stream *stream)
{
    return stream->tls && !stream->has_shaken_hands &&
           !SSL_is_init_finished(bufferevent_openssl_get_ssl(stream->tls));
}

const char *stream_server_name(const struct stream *stream)
{
    return stream->tls
               ? SSL_get_servername(bufferevent_openssl_get_ssl(stream->tls), TLSEXT_NAMETYPE_host_name)
               : NULL;
}

bool stream_peer_has_ended(const struct stream *stream)
{
    return poll(&(struct pollfd){.fd = stream->fd, .events = POLLRDHUP}, 1, 0) == 1;
}

void stream_end_output(struct stream *stream)
{
    stream->ending = true;
    stream_output(stream);
}

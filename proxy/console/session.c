/* A connection here is one end of a socket pair. The relay gets the other end as an ordinary client, under
 * the browser's address, so protected mode, rights and limits apply as they do to any client. A connection
 * runs one command at a time; a session has several, so that it can follow and stop a long one. */
#include "console/session.h"

#include "base/log.h"
#include "net/socket.h"
#include "net/stream.h"
#include "relay/serve/serve.h"
#include "resp/reply_framer.h"
#include "resp/writer.h"

#include <errno.h>
#include <event2/util.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <utlist.h>

enum {
    MOST_SESSIONS = 32,
    MOST_CONNECTIONS = 8, /* of one session; a browser sends six requests at a time */
    LARGEST_REPLY = 8 << 20,
    TOKEN_BYTES = 32,
    CONNECTION_IDLE_S = 30,
    SESSION_IDLE_S = 30 * 60,
    SESSION_LIFE_S = 12 * 60 * 60,
};

struct console_session {
    char
        token[2 * TOKEN_BYTES + 1]; /* empty, and the session not listed, until Redis has accepted its user */
    struct buffer greeting;         /* the HELLO that signs a connection in */
    bool is_local;
    int64_t ends_by_us;
    struct timer *expiry;
    struct link *links;
    struct console_session *prev, *next;
};

/* Whose reply a connection waits for. Each step waits for the one before it to succeed, or a command could
 * run as another user or in another database. */
enum link_state {
    LINK_GREETING,
    LINK_SELECTING,
    LINK_ASKING,
    LINK_IDLE,
};

struct link {
    struct console_session *session;
    struct stream stream;
    enum link_state state;
    int db; /* that is selected */
    struct reply_framer framer;
    size_t scanned;
    struct timer *idleness;
    struct deferred_call release;

    struct evhttp_request *request; /* NULL while it is idle */
    struct buffer command;          /* until it is sent */
    int command_db;
    struct link *prev, *next;
};

static struct console_session *sessions; /* the one that was used longest ago comes first */

/* Ending */

static void release_link(struct deferred_call *call)
{
    free(CONTAINER_OF(call, struct link, release));
}

/* Answers its request, if it has one, with this. */
static void close_link(struct link *link, int status, const char *why)
{
    if (link->request)
        http_respond_text(link->request, status, why);
    DL_DELETE(link->session->links, link);
    stream_close(&link->stream);
    buffer_free(&link->command);
    timer_free(link->idleness);
    loop_defer(&link->release, PHASE_FREE);
}

void console_session_end(struct console_session *session)
{
    struct link *link, *next;
    DL_FOREACH_SAFE (session->links, link, next)
        close_link(link, HTTP_UNAUTHORIZED, "The session has ended. Sign in again.");
    if (session->token[0])
        DL_DELETE(sessions, session);
    timer_free(session->expiry);
    buffer_free(&session->greeting);
    free(session);
}

static void on_expiry(void *session)
{
    console_session_end(session);
}

static void fail(struct link *link, int status, const char *why)
{
    struct console_session *session = link->session;
    close_link(link, status, why);
    if (status == HTTP_UNAUTHORIZED || !session->token[0])
        console_session_end(session);
}

static void on_unwanted(void *link)
{
    fail(link, HTTP_SERVUNAVAIL, "The request was given up.");
}

static void on_failed(struct stream *stream, const char *reason)
{
    (void)reason;
    fail(CONTAINER_OF(stream, struct link, stream), HTTP_SERVUNAVAIL,
         "The connection to Redis was lost, and the command may have run.");
}

static void on_ended(struct stream *stream)
{
    on_failed(stream, NULL);
}

/* Sessions */

static void note_use(struct console_session *session)
{
    DL_DELETE(sessions, session);
    DL_APPEND(sessions, session);
    timer_start(session->expiry,
                MIN((int64_t)SESSION_IDLE_S * SECOND_US, session->ends_by_us - loop_now_us()));
}

static void admit(struct console_session *session)
{
    int count;
    const struct console_session *each;
    DL_COUNT(sessions, each, count);
    if (count == MOST_SESSIONS)
        console_session_end(sessions);

    unsigned char random[TOKEN_BYTES];
    evutil_secure_rng_get_bytes(random, sizeof random);
    for (size_t i = 0; i < sizeof random; i++)
        (void)snprintf(session->token + 2 * i, 3, "%02x", random[i]);
    session->ends_by_us = loop_now_us() + (int64_t)SESSION_LIFE_S * SECOND_US;
    DL_APPEND(sessions, session);
    note_use(session);
}

static bool is_local(struct evhttp_request *request)
{
    struct address peer = http_peer(request);
    return peer.is_unix || peer_is_loopback(&peer);
}

/* A session that protected mode let in must not serve another machine. */
struct console_session *console_session_of(struct evhttp_request *request)
{
    const char *header = http_header(request, "Authorization");
    struct slice token = slice_of(header ? header : "");
    if (!slice_take_prefix(&token, "Bearer ") || token.size != sizeof sessions->token - 1)
        return NULL;
    for (struct console_session *session = sessions; session; session = session->next)
        if (CRYPTO_memcmp(session->token, token.data, token.size) == 0)
            return session->is_local == is_local(request) ? session : NULL;
    return NULL;
}

/* A request's steps */

static void answer(struct link *link, struct slice bytes)
{
    struct buffer body = {0};
    buffer_append(&body, bytes);
    http_respond(link->request, HTTP_OK, "application/octet-stream", &body);
    link->request = NULL;
    link->state = LINK_IDLE;
    buffer_free(&link->command);
    timer_start(link->idleness, (int64_t)CONNECTION_IDLE_S * SECOND_US);
}

static void send_command(struct link *link)
{
    if (link->db == link->command_db) {
        link->state = LINK_ASKING;
        buffer_move(stream_output(&link->stream), &link->command);
        return;
    }
    struct words select = WORDS("SELECT");
    words_add_integer(&select, link->command_db);
    words_finish(&select, stream_output(&link->stream));
    link->state = LINK_SELECTING;
}

static void on_greeting_refused(struct link *link, struct slice error)
{
    bool is_final = slice_starts_with(error, SLICE("WRONGPASS")) ||
                    slice_starts_with(error, SLICE("NOAUTH")) || slice_starts_with(error, SLICE("DENIED"));
    char *text = alloc_copy(error.data, error.size);
    fail(link, is_final ? HTTP_UNAUTHORIZED : HTTP_SERVUNAVAIL, text);
    free(text);
}

static void on_reply(struct link *link, struct slice reply)
{
    if (link->state == LINK_GREETING && frame_is_error(reply)) {
        on_greeting_refused(link, frame_text(reply));
    } else if (link->state == LINK_ASKING || frame_is_error(reply)) {
        answer(link, reply);
    } else if (!link->session->token[0]) {
        admit(link->session);
        answer(link, slice_of(link->session->token));
    } else {
        link->db = link->state == LINK_SELECTING ? link->command_db : 0;
        send_command(link);
    }
}

static size_t on_input(struct stream *stream, struct slice input)
{
    struct link *link = CONTAINER_OF(stream, struct link, stream);
    size_t scanned;
    enum frame_status status = reply_framer_scan(&link->framer, slice_from(input, link->scanned), &scanned);
    link->scanned += scanned;
    if (input.size > LARGEST_REPLY) {
        fail(link, HTTP_SERVUNAVAIL, "The reply is over 8 MB. Ask for less, or use redis-cli.");
    } else if (status == FRAME_MALFORMED || link->state == LINK_IDLE) {
        on_failed(stream, NULL);
    } else if (status == FRAME_COMPLETE) {
        struct slice reply = {input.data, link->scanned};
        link->scanned = 0;
        on_reply(link, reply);
        return reply.size;
    }
    return 0;
}

static void on_sent(struct stream *stream)
{
    (void)stream;
}

/* NULL, with the request answered, if there is no descriptor. */
static struct link *open_link(struct console_session *session, struct evhttp_request *request)
{
    static const struct stream_handlers handlers = {on_input, on_sent, on_ended, on_failed,
                                                    PHASE_WRITE_CLIENTS};
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) != 0) {
        http_respond_text(request, HTTP_SERVUNAVAIL, strerror(errno));
        return NULL;
    }
    char name[ADDRESS_TEXT_SIZE];
    struct address peer = http_peer(request);
    serve_accept(
        &(struct accepted){.fd = ends[0], .local = session->is_local, .peer = address_format(&peer, name)});

    struct link *link = alloc_zeroed(sizeof *link);
    *link = (struct link){
        .session = session, .idleness = timer_new(on_unwanted, link), .release.run = release_link};
    stream_open(&link->stream, ends[1], NULL, &handlers);
    stream_write(&link->stream, buffer_slice(&session->greeting));
    DL_APPEND(session->links, link);
    return link;
}

static void take_request(struct link *link, struct evhttp_request *request)
{
    link->request = request;
    timer_stop(link->idleness);
    http_on_leaving(request, on_unwanted, link);
}

void console_session_open(struct evhttp_request *request, struct args credentials)
{
    struct console_session *session = alloc_zeroed(sizeof *session);
    session->is_local = is_local(request);
    session->expiry = timer_new(on_expiry, session);
    struct words hello = WORDS("HELLO", "3", "SETNAME", "console");
    if (credentials.count > 0)
        words_add_text(&hello, "AUTH");
    for (size_t i = 0; i < credentials.count; i++)
        words_add(&hello, credentials.at[i]);
    words_finish(&hello, &session->greeting);

    struct link *link = open_link(session, request);
    if (link)
        take_request(link, request);
    else
        console_session_end(session);
}

void console_session_run(struct console_session *session, struct evhttp_request *request, int db,
                         struct args command)
{
    note_use(session);
    int busy = 0;
    struct link *link = session->links;
    for (; link && link->state != LINK_IDLE; link = link->next)
        busy++;
    if (busy == MOST_CONNECTIONS) {
        http_respond_text(request, HTTP_TOO_MANY_REQUESTS, "This session has too many commands running.");
        return;
    }
    if (!link && !(link = open_link(session, request)))
        return;
    take_request(link, request);
    resp_command(&link->command, command);
    link->command_db = db;
    if (link->state == LINK_IDLE)
        send_command(link);
}

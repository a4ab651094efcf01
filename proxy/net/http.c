#include "net/http.h"

#include "net/socket.h"
#include "net/tls.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <event2/event.h>
#include <stdlib.h>
#include <uthash.h>
#include <utlist.h>

enum {
    MOST_CONNECTIONS = 128, /* of one server */
    MOST_REQUESTS = 100,    /* on one connection */
    LARGEST_HEADERS = 16 << 10,
    MOST_UNREAD_BYTES = 32 << 20, /* of all replies together */
    READING_PATIENCE_US = 10 * SECOND_US,
    REQUEST_PATIENCE_US = 30 * SECOND_US,
};

/* libevent tells of a connection only by asking for its bufferevent, before it has a record of its own. */
struct http_connection {
    struct http_server *server;
    struct bufferevent *socket;
    struct evhttp_connection *evhttp; /* known once it is adopted */
    struct timer *deadline;           /* does not run while the handler has a request */
    unsigned requests;
    struct event *hang_up; /* watched for while the handler has a request, if it has asked */
    loop_callback left;
    void *context;
    struct http_connection *prev, *next;
    UT_hash_handle hh;
};

static struct http_connection *by_evhttp;
static size_t unread_bytes;

/* Connections */

/* NULL if the client has left. */
static struct http_connection *connection_of(struct evhttp_request *request)
{
    struct evhttp_connection *evhttp = evhttp_request_get_connection(request);
    struct http_connection *connection;
    /* NOLINTNEXTLINE(clang-analyzer-core.*): it cannot follow a pointer that is hashed as bytes. */
    HASH_FIND_PTR(by_evhttp, &evhttp, connection);
    return connection;
}

static void stop_watching(struct http_connection *connection)
{
    if (connection->hang_up)
        event_free(connection->hang_up);
    connection->hang_up = NULL;
}

/* libevent reads on without limit while it sends a reply. */
static void on_input(struct evbuffer *input, const struct evbuffer_cb_info *change, void *context)
{
    struct http_connection *connection = context;
    size_t limit = 2 * (LARGEST_HEADERS + connection->server->largest_body);
    if (change->n_added > 0 && evbuffer_get_length(input) > limit) {
        bufferevent_disable(connection->socket, EV_READ);
        timer_start(connection->deadline, 0);
    }
}

static void on_closed(struct evhttp_connection *evhttp, void *context)
{
    (void)evhttp;
    struct http_connection *connection = context;
    HASH_DEL(by_evhttp, connection);
    DL_DELETE(connection->server->connections, connection);
    connection->server->connection_count--;
    evbuffer_remove_cb(bufferevent_get_input(connection->socket), on_input, connection);
    stop_watching(connection);
    timer_free(connection->deadline);
    free(connection);
}

static void close_connection(void *context)
{
    evhttp_connection_free(((struct http_connection *)context)->evhttp);
}

/* Closing the quietest, and not the newest, lets a health check through a crowd of idle connections. One
 * whose request is being handled is spared. */
static void close_quietest(struct http_server *server, bool has_unread_reply)
{
    for (struct http_connection *at = server->connections; at; at = at->next) {
        if (timer_is_running(at->deadline) &&
            (!has_unread_reply || evbuffer_get_length(bufferevent_get_output(at->socket)) > 0)) {
            close_connection(at);
            return;
        }
    }
}

static void adopt(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    struct http_connection *connection = context;
    struct http_server *server = connection->server;
    void *evhttp;
    bufferevent_getcb(connection->socket, NULL, NULL, NULL, &evhttp);
    bufferevent_decref(connection->socket);
    if (!evhttp) {
        free(connection);
        return;
    }
    connection->evhttp = evhttp;
    connection->deadline = timer_new(close_connection, connection);
    timer_start(connection->deadline, REQUEST_PATIENCE_US);
    evhttp_connection_set_closecb(evhttp, on_closed, connection);
    evbuffer_add_cb(bufferevent_get_input(connection->socket), on_input, connection);
    HASH_ADD_PTR(by_evhttp, evhttp, connection);
    DL_APPEND(server->connections, connection);
    if (++server->connection_count > MOST_CONNECTIONS)
        close_quietest(server, false);
}

static struct bufferevent *on_accepted(struct event_base *base, void *context)
{
    struct http_server *server = context;
    struct bufferevent *socket =
        server->tls ? bufferevent_openssl_socket_new(base, -1, tls_for_client(), BUFFEREVENT_SSL_ACCEPTING,
                                                     BEV_OPT_CLOSE_ON_FREE)
                    : bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE);
    bufferevent_incref(socket);

    struct http_connection *connection = alloc_zeroed(sizeof *connection);
    *connection = (struct http_connection){.server = server, .socket = socket};
    event_base_once(base, -1, EV_TIMEOUT, adopt, connection, NULL); /* before any socket is read again */
    return socket;
}

/* Requests */

static void on_request(struct evhttp_request *request, void *context)
{
    struct http_server *server = context;
    struct http_connection *connection = connection_of(request);
    timer_stop(connection->deadline);
    DL_DELETE(server->connections, connection);
    DL_APPEND(server->connections, connection);
    if (++connection->requests == MOST_REQUESTS)
        evhttp_add_header(evhttp_request_get_output_headers(request), "Connection", "close");
    if (unread_bytes > MOST_UNREAD_BYTES)
        close_quietest(server, true);
    server->handle(request);
}

bool http_serve(struct http_server *server, const struct address_list *addresses)
{
    struct evhttp *http = evhttp_new(loop_base());
    server->tls = addresses->at[0].tls;
    evhttp_set_allowed_methods(http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD |
                                         (server->largest_body ? EVHTTP_REQ_POST : 0));
    evhttp_set_max_headers_size(http, LARGEST_HEADERS);
    evhttp_set_max_body_size(http, (ev_ssize_t)server->largest_body);
    evhttp_set_bevcb(http, on_accepted, server);
    evhttp_set_gencb(http, on_request, server);
    return listeners_start_http(addresses, http);
}

static void on_hang_up(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    struct http_connection *connection = context;
    connection->left(connection->context);
}

/* libevent does not read from a connection whose request is being handled, so it would not notice. */
void http_on_leaving(struct evhttp_request *request, loop_callback left, void *context)
{
    struct http_connection *connection = connection_of(request);
    connection->left = left;
    connection->context = context;
    connection->hang_up =
        event_new(loop_base(), bufferevent_getfd(connection->socket), EV_CLOSED, on_hang_up, connection);
    event_add(connection->hang_up, NULL);
}

struct slice http_path(struct evhttp_request *request)
{
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    return slice_of(path ? path : "");
}

struct slice http_body(struct evhttp_request *request)
{
    struct evbuffer *body = evhttp_request_get_input_buffer(request);
    size_t size = evbuffer_get_length(body);
    return (struct slice){size ? (const char *)evbuffer_pullup(body, -1) : "", size};
}

const char *http_header(struct evhttp_request *request, const char *name)
{
    return evhttp_find_header(evhttp_request_get_input_headers(request), name);
}

struct address http_peer(struct evhttp_request *request)
{
    struct sockaddr_storage raw = {0};
    socklen_t size = sizeof raw;
    getpeername(bufferevent_getfd(connection_of(request)->socket), (struct sockaddr *)&raw, &size);
    return raw.ss_family == AF_UNIX ? (struct address){.is_unix = true}
                                    : peer_address((struct sockaddr *)&raw, size);
}

/* Replies */

static void on_body_gone(const void *data, size_t size, void *body)
{
    (void)data;
    unread_bytes -= size;
    buffer_free(body);
    free(body);
}

/* The bytes stay in a buffer of the proxy's until they have left, so they count for total-buffer-limit. */
static void lend_body(struct evhttp_request *request, struct buffer *body)
{
    struct buffer *kept = alloc_zeroed(sizeof *kept);
    buffer_move(kept, body);
    unread_bytes += buffer_size(kept);
    evbuffer_add_reference(evhttp_request_get_output_buffer(request), buffer_slice(kept).data,
                           buffer_size(kept), on_body_gone, kept);
}

static void on_response_sent(struct evhttp_request *request, void *connection)
{
    (void)request;
    timer_start(((struct http_connection *)connection)->deadline, REQUEST_PATIENCE_US);
}

void http_respond(struct evhttp_request *request, int status, const char *type, struct buffer *body)
{
    struct http_connection *connection = connection_of(request);
    if (connection) {
        stop_watching(connection);
        timer_start(connection->deadline, READING_PATIENCE_US);
        evhttp_request_set_on_complete_cb(request, on_response_sent, connection);
    }
    evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type", type);
    if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD && buffer_size(body) > 0)
        lend_body(request, body);
    buffer_free(body);
    evhttp_send_reply(request, status, NULL, NULL);
}

void http_respond_text(struct evhttp_request *request, int status, const char *text)
{
    struct buffer body = {0};
    buffer_append_printable(&body, slice_of(text));
    buffer_append(&body, SLICE("\n"));
    http_respond(request, status, "text/plain; charset=utf-8", &body);
}

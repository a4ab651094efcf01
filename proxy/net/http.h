/* http.h: serving HTTP within fixed bounds, for the metrics port and the console.
 *
 * libevent speaks the protocol. This adds the limits that it lacks: on connections, on what a connection may
 * send ahead, on how long it may take over a request or a reply, and on the replies that nobody has read. */
#pragma once

#include "base/buffer.h"
#include "base/loop.h"
#include "settings/address.h"

#include <event2/http.h>

enum {
    HTTP_UNAUTHORIZED = 401,
    HTTP_FORBIDDEN_HERE = 403,
    HTTP_TOO_MANY_REQUESTS = 429,
};

/* The caller fills in the first two, and keeps it for good. */
struct http_server {
    /* Must lead to one call of http_respond for the request, at once or later. */
    void (*handle)(struct evhttp_request *request);
    size_t largest_body; /* with 0, only GET and HEAD are served */

    bool tls;
    struct http_connection *connections; /* the one that has been quiet for longest comes first */
    size_t connection_count;
};

/* False, after logging why, if an address cannot be bound. They all have TLS, or none has. */
MUST_CHECK bool http_serve(struct http_server *server, const struct address_list *addresses);

/* Takes the body, and ends the request. Harmless if its client has left. */
void http_respond(struct evhttp_request *request, int status, const char *type, struct buffer *body);
/* The same with a line of plain text. Users' text is safe to pass. */
void http_respond_text(struct evhttp_request *request, int status, const char *text);

/* Calls `left` if the client leaves before the response. That must still be made. */
void http_on_leaving(struct evhttp_request *request, loop_callback left, void *context);

/* These are for the handler's own turn. */
struct slice http_path(struct evhttp_request *request);
struct slice http_body(struct evhttp_request *request);
/* NULL if the request has no such header. */
const char *http_header(struct evhttp_request *request, const char *name);
struct address http_peer(struct evhttp_request *request);

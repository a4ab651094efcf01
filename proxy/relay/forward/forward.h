/* forward.h: a request's way to Redis and back. forward.c explains it. */
#pragma once

#include "relay/core/request.h"
#include "relay/pool/pool.h"

enum {
    MOST_REDIRECTS = 500,
};

/* Sends the request to request->node, in its order. It is finished by its reply, or by its reply handler. */
void forward_request(struct request *request);
/* The same, once the client's earlier requests are answered. Later ones do not wait for it. */
void forward_trailing(struct request *request);
/* Sends those of the client's requests that have become ready. */
void forward_ready(struct client *client);

/* Sends a write that changes nothing, so that a WAIT behind it covers all earlier writes. */
void forward_touch(struct connection *connection, int slot);

/* The request that an exchange belongs to, or NULL if it is not a client's. */
struct request *forward_request_of(struct exchange *exchange);

/* For transactions, whose commands are stamped at EXEC and answered by its elements. */

/* Only stamps the request's keys, on the control connection. */
void forward_stamp_ahead(struct request *request, stamp_done done);
/* Whether the request may be sent although its stamp ended so, because it cannot write either. */
bool forward_may_go_unstamped(const struct request *request, const char *error);
/* Awaits the request's reply without sending anything. */
void forward_expect(struct request *request, struct pooled *pooled);

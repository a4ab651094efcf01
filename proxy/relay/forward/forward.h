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

/* Awaits the request's reply without sending anything, as for an element of EXEC's. */
void forward_expect(struct request *request, struct pooled *pooled);

/* Call after giving the client output that came from this connection. */
void backpressure_check(struct client *client, struct pooled *from);
/* Reads again from the connections that were paused for the client, if it has caught up or left. */
void backpressure_relieve(struct client *client);

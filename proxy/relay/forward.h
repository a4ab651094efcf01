/* forward.h: sending a client's command to Redis untouched, after its stamp, and bringing the reply back. */
#pragma once

#include "relay/client.h"

/* Sends the request to request->node, in its turn. It is finished by its reply, or by its edit. */
void forward_request(struct request *request);

/* Stamps the request's keys on the proxy's own line. */
void forward_stamp_ahead(struct request *request, stamp_done done);
/* Sends a request again that Redis has said it did not run. Until forward_release it holds back later ones.
 */
void forward_hold_back(struct request *request);
void forward_release(struct request *request);
/* Sends the client's held requests, up to the first that is not ready. */
void forward_held(struct client *client);

/* The link that the request would be sent on now. */
struct pool_link *forward_link_for(struct request *request);
/* Awaits the request's reply on a link, without sending anything. */
void forward_expect(struct request *request, struct pool_link *link);

/* Whether a stamp may be sent on the client's links. */
bool forward_may_ride(const struct client *client);
/* The keys that the request writes, valid until the next call. */
struct args forward_written_keys(const struct request *request);
bool forward_names_own_key(struct args keys);

/* The request that an exchange belongs to, or NULL if it is not a client's. */
struct request *forward_request_of(struct exchange *exchange);

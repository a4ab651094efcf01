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

/* outage.c: letting commands wait while Redis restarts or fails over. */

bool outage_look_at(struct node *node);

/* Whether commands for this node should wait. */
static inline bool outage_is_on_at(struct node *node)
{
    return node->away_since_us != 0 && outage_look_at(node);
}

/* Whether a command that any master can serve should wait, or a verb, which may need every master. */
bool outage_is_on(bool for_verb);

/* Holds the request for a moment, and then until its node is back. `resume` gets an empty slice and must send
 * it on its way, or gets the error with which it must be answered; its client is then being closed. */
void outage_wait(struct request *request, reply_handler resume);
/* Holds back the client's next command, which stays in its input. */
void outage_hold_client(struct client *client, bool for_verb);
/* Whether the request may wait any longer. */
bool outage_has_time_for(const struct request *request);

/* writes.c: the commands in a request that write keys. A whole transaction may have several. */

/* Zeroed, it stands before the first. What it points to is valid until keys are next looked for. */
struct write {
    const struct command *command;
    struct args args, keys;
    size_t offset; /* in the request's frame, of what follows */
};

bool writes_next(const struct request *request, struct write *write);

/* For a command that may write: notes whether it needs a stamp. If it writes what it must not, finishes it
 * and returns false. */
bool writes_admit(struct request *request);
/* Whether writes_admit would let a write to these keys pass. */
bool writes_are_admitted(struct args keys);

/* Whether it may write nothing, or write and then fail: a script, or a transaction. */
bool writes_are_uncertain(const struct request *request);

/* The database that the request writes to. */
int writes_database(const struct request *request);
/* Puts the request's stamp on the connection, for the request to follow. */
void writes_stamp_inline(struct connection *connection, struct request *request);
/* Only stamps the request's keys, on the control connection. */
void writes_stamp_ahead(struct request *request, stamp_done done);
/* Whether the request may be sent after this error from its stamp, which will stop its writes too. */
bool writes_may_go_unstamped(const struct request *request, const char *error);

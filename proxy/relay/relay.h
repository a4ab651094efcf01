/* relay.h: serving clients, as the rest of the program sees it. verb/ adds commands of the proxy's own.
 *
 * Each folder uses only those above it:
 *
 *     core/      the client, its requests and their memory
 *     pool/      connections to Redis, signing in, and asking for rights
 *     forward/   a request's way to Redis and back
 *     commands/  Redis's commands that need care
 *     cluster/   routing, splitting and fanning out
 *     serve/     accepting, reading, the table of commands, and whether one may start
 */
#pragma once

#include "relay/serve/verbs.h"

/* False, after logging why, if an address cannot be bound. */
MUST_CHECK bool relay_start(void);

/* Stops accepting, serves what was received already, and closes each client when it has its replies. */
void relay_drain(void);
bool relay_is_drained(void);

/* Appends a line a client, as CLIENT LIST does; `private=` says why it has a dedicated connection, or `no`.
 */
void relay_describe_clients(struct buffer *out);
/* What counts against total-buffer-limit. */
size_t relay_memory_in_use(void);

/* `started` sees each command of a client that has signed in or is doing so; the words last only for the
 * call. A whole transaction is one request, seen once for each of its commands. `finished` sees each request
 * once, with a duration of 0 if it may have blocked. request->excerpt is theirs. */
void relay_observe(void (*started)(struct request *request, const struct command *command, struct args args,
                                   struct slice frame),
                   void (*finished)(struct request *request, int64_t duration_us));

struct client_identity {
    struct slice user, name, address;
};

struct client_identity relay_identity(const struct request *request);

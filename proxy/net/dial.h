/* dial.h: connecting to an address. A name is looked up afresh each time, and each of its addresses tried. */
#pragma once

#include "settings/address.h"

#include <netdb.h>

/* `fd` is connected, non-blocking and tuned (see socket.h), or it is -1 and `error` says why. */
typedef void (*dial_done)(void *context, int fd, const char *error);

/* Calls `done` once, within connect-timeout and never before returning, unless cancelled first. */
struct dial *dial_start(const struct address *address, dial_done done, void *context);
void dial_cancel(struct dial *dial);

/* Looking a name up as the system does, without holding up the loop. Nothing is cached. */

/* `found` lives until the callback returns. If it is NULL, `error` says why. */
typedef void (*resolver_done)(void *context, const struct addrinfo *found, const char *error);

void resolver_init(void);
/* Calls `done` once, never before returning, unless cancelled first. It sets no limit on the time. */
struct resolution *resolver_start(const struct address *address, resolver_done done, void *context);
void resolver_cancel(struct resolution *resolution);

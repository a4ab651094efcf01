/* dial.h: connecting to an address. A name is looked up afresh each time, and each of its addresses tried. */
#pragma once

#include "settings/address.h"

/* `fd` is connected, non-blocking and tuned (see socket.h), or it is -1 and `error` says why. */
typedef void (*dial_done)(void *context, int fd, const char *error);

/* Calls `done` once, within connect-timeout and never before returning, unless cancelled first. */
struct dial *dial_start(const struct address *address, dial_done done, void *context);
void dial_cancel(struct dial *dial);

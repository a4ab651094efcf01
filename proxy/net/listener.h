/* listener.h: accepting clients on every `listen` and `tls-listen` address. */
#pragma once

#include "settings/address.h"

struct accepted {
    int fd; /* non-blocking, with TCP_NODELAY and keep-alive set */
    bool tls;
    bool local;       /* over loopback or a Unix socket */
    const char *peer; /* as CLIENT LIST shows an address; valid during the callback */
};

/* False, after logging why, if an address cannot be bound. */
MUST_CHECK bool listeners_start(void (*on_accept)(const struct accepted *accepted));
void listeners_stop(void);

/* listener.h: accepting connections, also when descriptors run short. */
#pragma once

#include "settings/address.h"

struct evhttp;

struct accepted {
    int fd; /* non-blocking, with TCP_NODELAY and keep-alive set */
    bool tls;
    bool local;       /* over loopback or a Unix socket */
    const char *peer; /* as CLIENT LIST shows an address; valid during the callback */
};

/* Serves every `listen` and `tls-listen` address. False, after logging why, if one cannot be bound. */
MUST_CHECK bool listeners_start(void (*on_accept)(const struct accepted *accepted));
/* The same for an HTTP server. */
MUST_CHECK bool listeners_start_http(const struct address_list *addresses, struct evhttp *http);
/* Accepts no more clients. HTTP over TCP goes on, so that a health check can say why. */
void listeners_stop(void);

/* socket.h: what dialling and listening have in common. */
#pragma once

#include "settings/address.h"

#include <netdb.h>
#include <sys/un.h>

/* A non-blocking stream socket, or -1 with errno set. */
int socket_new(int family);
/* Sets TCP_NODELAY, and keep-alive so that a peer that vanished is noticed within a minute. */
void socket_tune(int fd);

/* A Unix socket's path in the form that a name lookup gives. `info` points into `path`. */
struct unix_target {
    struct addrinfo info;
    struct sockaddr_un path;
};

/* False if the path is too long. */
MUST_CHECK bool socket_unix_target(const struct address *address, struct unix_target *target);

bool socket_host_is_numeric(const char *host);

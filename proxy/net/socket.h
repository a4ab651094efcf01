/* socket.h: making sockets, and telling who is at either end of one. */
#pragma once

#include "settings/address.h"

#include <netdb.h>
#include <sys/socket.h>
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

struct address peer_address(const struct sockaddr *raw, socklen_t size);
/* This end's address, with no path for a Unix socket. */
struct address peer_own_address(int fd);
/* As narrow as Redis 7.0 has it, so that protected mode lets in nobody whom Redis would refuse. */
bool peer_is_loopback(const struct address *address);

/* Whether the server at the other end takes the proxy for a local client. */
bool peer_sees_local_client(int fd);
/* Writes the proxy's address as that server's MONITOR shows it, and returns `text`. */
const char *peer_sees_name(int fd, char text[ADDRESS_TEXT_SIZE]);

/* Accepting connections, also when descriptors run short. */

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

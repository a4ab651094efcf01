#include "net/socket.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdlib.h>

enum {
    KEEP_ALIVE_IDLE_S = 30,
    KEEP_ALIVE_INTERVAL_S = 10,
    KEEP_ALIVE_PROBES = 3,
};

int socket_new(int family)
{
    return socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

void socket_tune(int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEP_ALIVE_IDLE_S}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){KEEP_ALIVE_INTERVAL_S}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPCNT, &(int){KEEP_ALIVE_PROBES}, sizeof(int));
}

bool socket_unix_target(const struct address *address, struct unix_target *target)
{
    *target = (struct unix_target){
        .info = {.ai_family = AF_UNIX,
                 .ai_addr = (struct sockaddr *)&target->path,
                 .ai_addrlen = sizeof target->path},
        .path = {.sun_family = AF_UNIX},
    };
    return memccpy(target->path.sun_path, address->host, '\0', sizeof target->path.sun_path) != NULL;
}

bool socket_host_is_numeric(const char *host)
{
    struct in6_addr parsed;
    return inet_pton(AF_INET, host, &parsed) == 1 || inet_pton(AF_INET6, host, &parsed) == 1;
}

/* Who is at either end */

struct address peer_address(const struct sockaddr *raw, socklen_t size)
{
    struct address address = {0};
    char port[8] = "";
    getnameinfo(raw, size, address.host, sizeof address.host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    address.port = (int)strtol(port, NULL, 10);
    return address;
}

bool peer_is_loopback(const struct address *address)
{
    return strcmp(address->host, "127.0.0.1") == 0 || strcmp(address->host, "::1") == 0;
}

struct address peer_own_address(int fd)
{
    struct sockaddr_storage raw = {0};
    socklen_t size = sizeof raw;
    getsockname(fd, (struct sockaddr *)&raw, &size);
    return raw.ss_family == AF_UNIX ? (struct address){.is_unix = true}
                                    : peer_address((struct sockaddr *)&raw, size);
}

bool peer_sees_local_client(int fd)
{
    struct address own = peer_own_address(fd);
    return own.is_unix || peer_is_loopback(&own);
}

const char *peer_sees_name(int fd, char text[ADDRESS_TEXT_SIZE])
{
    struct address own = peer_own_address(fd);
    return address_format(&own, text);
}

#include "net/socket.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>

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

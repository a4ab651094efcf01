#include "net/peer.h"

#include <netdb.h>
#include <stdlib.h>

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

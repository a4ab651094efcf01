/* peer.h: who is at either end of a connection. */
#pragma once

#include "settings/address.h"

#include <sys/socket.h>

struct address peer_address(const struct sockaddr *raw, socklen_t size);
/* This end's address, with no path for a Unix socket. */
struct address peer_own_address(int fd);
/* As narrow as Redis 7.0 has it, so that protected mode lets in nobody whom Redis would refuse. */
bool peer_is_loopback(const struct address *address);

/* Whether the server at the other end takes the proxy for a local client. */
bool peer_sees_local_client(int fd);
/* Writes the proxy's address as that server's MONITOR shows it, and returns `text`. */
const char *peer_sees_name(int fd, char text[ADDRESS_TEXT_SIZE]);

/* address.h: where to listen or connect. */
#pragma once

#include "base/slice.h"

enum {
    ADDRESS_HOST_SIZE = 256,
    ADDRESS_TEXT_SIZE = ADDRESS_HOST_SIZE + 16,
};

struct address {
    char host[ADDRESS_HOST_SIZE]; /* a name, an IP address without brackets, or a socket's path */
    int port;
    bool is_unix;
    bool tls;
};

/* Reads `host:port`, `[::1]:port` or `unix:PATH`. Returns NULL, or what is wrong. */
MUST_CHECK const char *address_parse(struct slice text, struct address *address);
/* Writes the form that address_parse reads, and returns `text`. */
const char *address_format(const struct address *address, char text[ADDRESS_TEXT_SIZE]);
bool address_equal(const struct address *a, const struct address *b);

/* address.h: where to listen or connect. */
#pragma once

#include "base/buffer.h"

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

struct address_list {
    struct address *at;
    size_t count;
};

/* Reads `host:port`, `[::1]:port` or `unix:PATH`. Returns NULL, or what is wrong. */
MUST_CHECK const char *address_parse(struct slice text, struct address *address);
/* Writes the form that address_parse reads, and returns `text`. */
const char *address_format(const struct address *address, char text[ADDRESS_TEXT_SIZE]);
/* Whether they name the same place, with or without TLS. */
bool address_equal(const struct address *a, const struct address *b);
/* Whether only this machine can reach it, going by its text alone. */
bool address_is_loopback(const struct address *address);

void address_list_add(struct address_list *list, const struct address *address);
void address_list_format(const struct address_list *list, const char *separator, struct buffer *out);

/* The value of the `upstream` setting. No message or text made here holds its password. */

#define SECRET_MASK "***"

struct upstream_setting {
    struct address_list addresses; /* the server, some nodes of a Cluster, or all sentinels */
    char *master_name;             /* NULL unless the addresses are sentinels */
    char *user;                    /* NULL means "default" */
    char *password;                /* NULL means not to sign in */
};

/* Fills a zeroed `upstream`, which must be freed either way. Returns NULL, or what is wrong. */
MUST_CHECK const char *upstream_url_parse(struct slice text, struct upstream_setting *upstream);
void upstream_url_format(const struct upstream_setting *upstream, struct buffer *out);
void upstream_url_free(struct upstream_setting *upstream);

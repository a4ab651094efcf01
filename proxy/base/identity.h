/* identity.h: the one name by which this process is known to Redis and to other proxies. */
#pragma once

#include "base/buffer.h"

#define IDENTITY_NAME_PREFIX "lcnproxy:"

enum {
    RANDOM_ID_SIZE = sizeof "0123456789ab",
};

struct identity {
    struct slice id; /* random, and new at each start */
    struct slice version, host;
};

/* Each part ends in a NUL. */
const struct identity *identity_own(void);
/* "lcnproxy:ID:VERSION:HOST", which every connection to Redis takes as its name. */
const char *identity_connection_name(void);
/* False if that is not the name of a proxy's connection. The parts point into `name`. */
MUST_CHECK bool identity_read(struct slice name, struct identity *identity);

/* Twelve hexadecimal digits, which are as good as unique among proxies. */
void random_id(char id[RANDOM_ID_SIZE]);

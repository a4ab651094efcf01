#include "base/identity.h"

#include <ctype.h>
#include <event2/util.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

void random_id(char id[RANDOM_ID_SIZE])
{
    uint64_t random;
    evutil_secure_rng_get_bytes(&random, sizeof random);
    (void)snprintf(id, RANDOM_ID_SIZE, "%012" PRIx64, random >> 16);
}

const struct identity *identity_own(void)
{
    static char id[RANDOM_ID_SIZE], host[HOST_NAME_MAX + 1];
    static struct identity own;
    if (id[0])
        return &own;
    random_id(id);
    (void)gethostname(host, sizeof host - 1);
    for (char *letter = host; *letter; letter++)
        if (!isgraph((unsigned char)*letter))
            *letter = '_'; /* Redis takes nothing else in a connection's name */
    own = (struct identity){slice_of(id), SLICE(LCNPROXY_VERSION), slice_of(host)};
    return &own;
}

const char *identity_connection_name(void)
{
    static char *name;
    const struct identity *own = identity_own();
    if (!name)
        name = alloc_printf(IDENTITY_NAME_PREFIX "%s:%s:%s", own->id.data, own->version.data, own->host.data);
    return name;
}

bool identity_read(struct slice name, struct identity *identity)
{
    bool is_proxy = slice_take_prefix(&name, IDENTITY_NAME_PREFIX) &&
                    slice_split(&name, ':', &identity->id) && slice_split(&name, ':', &identity->version);
    identity->host = name;
    return is_proxy && identity->id.size == RANDOM_ID_SIZE - 1;
}

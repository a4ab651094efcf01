/* peers.h: which proxies are running. Each names its connections (base/identity.h), so Redis's list of
 * clients tells, and a proxy stores nothing to be found. */
#pragma once

#include "base/identity.h"

struct peers {
    struct identity *at; /* by id, with this proxy among them */
    size_t count;
};

/* The list lives until this returns. `error` is NULL, or why there is none. */
typedef void (*peers_listed)(void *context, struct peers peers, const char *error);

void peers_list(peers_listed done, void *context);
/* The value of a field, such as "name", in one line of CLIENT LIST. Empty if there is none. */
struct slice client_line_field(struct slice line, const char *name);

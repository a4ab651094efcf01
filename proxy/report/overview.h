/* overview.h: what a report says of the rest of Redis: its memory, and the other databases. */
#pragma once

#include "verb/verb.h"

struct other_database {
    int db;
    int64_t keys, expiring;
};

/* Sums over all masters. Zeroed, it says nothing. */
struct overview {
    int64_t used_memory, max_memory;  /* the latter is 0 if any master has no limit */
    struct other_database *databases; /* in order */
    size_t database_count;
};

/* `done` takes over the overview. It is empty if the request's user may not run INFO or a master is silent,
 * since a report is of use without it. */
typedef void (*overview_done)(void *context, struct overview overview);

void overview_gather(const struct request *request, overview_done done, void *context);
void overview_free(struct overview *overview);

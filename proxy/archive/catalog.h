/* catalog.h: the archives that hold copies from this Redis, as listed in the shared state.
 *
 * A pass is listed before it deletes its first key, and lapses with its copies. A restore reads only what is
 * listed, which keeps the copies of another Redis out, and can tell from the list what it has not reached.
 *
 * A month of passes would be too many to list. So what one run of a proxy writes is a series with a random
 * name, which is part of each file's name, and the latest passes of a series stand for the earlier ones. */
#pragma once

#include "archive/format.h"

enum {
    CATALOG_EVERY_DB = -1,
    CATALOG_TIME_SLACK_MS = 1000, /* how much later than its listed time a pass may have written */
};

struct listed_pass {
    struct batch_origin origin; /* with the time of its latest batch, and no upstream */
    int64_t retention_ms;
    char *proxy, *host, *path;
    bool stands_for_more; /* earlier passes of its series may have been taken off the list */
    bool is_found;        /* for the list's owner */
};

struct catalog {
    struct listed_pass *at;
    size_t count;
};

/* A copy of the passes in this database that may have deleted keys at this time or later. */
struct catalog catalog_read(int db, int64_t after_ms);
void catalog_free(struct catalog *catalog);

/* Lists the pass of a batch that this proxy has written to `path`. `done` may run at once. */
void catalog_add(const struct batch_origin *origin, const char *path,
                 void (*done)(void *context, const char *error), void *context);
/* Keeps a pass listed for the retention that is now in force, if that is longer. */
void catalog_prolong(const struct listed_pass *listed);

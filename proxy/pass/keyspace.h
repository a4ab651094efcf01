/* keyspace.h: which databases there are, and listing their keys, stamped or not. */
#pragma once

#include "pass/walk.h"

/* Asks for the next keys. The reader must pass the reply to one of the next two. */
void keyspace_list(struct walk *walk, walk_reader reader);
/* Notes how far the step has reached, and returns all the keys, the proxy's own too. */
const redisReply *keyspace_page(struct walk *walk, const redisReply *reply);
/* The same, but adds to the step those of them that the pass's options cover. */
void keyspace_read(struct walk *walk, const redisReply *reply);

/* A database that is not empty, on one master. The counts include the proxy's own keys. */
struct database {
    struct node *node;
    int db;
    int64_t keys, expiring;
};

struct databases {
    struct database *at;
    size_t count;
};

/* The list lives until this returns. `error` is NULL, or why some master's databases are missing from it. */
typedef void (*keyspace_surveyed)(void *context, struct databases databases, const char *error);

/* Asks every master. */
void keyspace_survey(keyspace_surveyed done, void *context);

/* own_keys.h: the one place that names the proxy's keys. Each name carries the stored format's number. */
#pragma once

#include "base/own_prefix.h"
#include "resp/writer.h"

enum own_key {
    OWN_STAMPS,    /* hash: key -> stamp; fields that start with OWN_PREFIX hold the counter and the like */
    OWN_QUEUES,    /* hash: a field for each key that serves as a task queue, which no sweep may delete */
    OWN_TASKS,     /* hash: id -> task. This and the rest are described in tasks/ */
    OWN_PENDING,   /* sorted set of ids */
    OWN_DELIVERED, /* sorted set of ids */
    OWN_DEAD,      /* sorted set of ids */
    OWN_WATCHED,   /* sorted set of queues */
    OWN_LEDGER,    /* sorted set of waiting copies, leases and receipts */
    OWN_CHANGES,   /* stream: the names of changed keys, while the feed is on; see feed/ */
    OWN_SHARED,    /* hash: what all proxies share, only in database 0 and slot 0; see coord/ */
    OWN_ANSWERS,   /* hash: parts of archives on their way between two proxies; see archive/exchange.h */
    OWN_KEY_COUNT,
};

struct own_key_name {
    char text[48];
};

/* A database has at most one key of each kind (slot is NO_SLOT), a Cluster one of each kind in each slot. */
struct own_key_name own_key(enum own_key kind, int slot);
void words_add_own_key(struct words *words, enum own_key kind, int slot);

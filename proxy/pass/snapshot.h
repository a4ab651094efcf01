/* snapshot.h: where one database on one node stood at one moment, by Redis's clock. */
#pragma once

#include "upstream/control.h"

struct snapshot {
    int64_t now_ms;
    int64_t current; /* no earlier write has a higher number, and no later one a lower */
    int64_t counter; /* 0 in a Cluster, which has no one counter */
    int64_t key_count;
};

struct control_call snapshot_call(struct node *node, int db);
struct snapshot snapshot_of(const redisReply *reply);

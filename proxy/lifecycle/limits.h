/* limits.h: conditions, turned into fixed numbers that a stamp can be compared with. */
#pragma once

#include "settings/condition.h"
#include "upstream/own.h"

/* Where one database on one node stood at one moment, by Redis's clock. */
struct marks {
    int64_t now_ms;
    int64_t current; /* no earlier write has a higher number, and no later one a lower */
    int64_t counter; /* 0 in a Cluster, which has no one counter */
    int64_t key_count;
    int64_t stamp_count;  /* an estimate in a Cluster */
    bool may_have_queues; /* that tasks name */
};

struct own_call marks_call(struct node *node, int db);
struct marks marks_of(const redisReply *reply);

struct limits {
    int64_t above, below; /* the LCN lies strictly between these */
    int64_t written_by_ms;
    int64_t unused_ms; /* 0 if the idle clock does not matter */
};

#define LIMITS_MET_BY_NONE ((struct limits){-1, 0, 0, 0})

/* Conditions that cannot be judged now are met by no key. */
struct limits limits_of(const struct conditions *conditions, const struct marks *marks);
/* The narrowest limits that every stamp within either of these meets. */
struct limits limits_join(struct limits a, struct limits b);
/* Leaves the idle clock aside. */
bool limits_admit(const struct limits *limits, int64_t lcn, int64_t written_ms);

/* NULL, or why this Redis cannot judge the conditions. */
const char *limits_refusal(const struct conditions *conditions);

/* limits.h: conditions, turned into fixed numbers that a stamp can be compared with. */
#pragma once

#include "settings/rule.h"
#include "upstream/control.h"

/* Where one database on one node stood at one moment, by Redis's clock. */

struct snapshot {
    int64_t now_ms;
    int64_t current; /* no earlier write has a higher number, and no later one a lower */
    int64_t counter; /* 0 in a Cluster, which has no one counter */
    int64_t key_count;
};

struct control_call snapshot_call(struct node *node, int db);
struct snapshot snapshot_of(const redisReply *reply);

enum {
    THINNING_SLACK_MS = 3600000, /* see use/reads.h */
};

/* Whether a clock that shows the moment at which its key was loaded makes the key count as used then. */
enum load_counts {
    LOAD_COUNTS,
    LOAD_COUNTS_UNRECORDED, /* only if the key has no stored last use */
    LOAD_COUNTS_NEVER,
};

/* What a script must know of its server to read the idle clock; see use/use.h. Times are the server's Unix
 * times, and 0 stands for none. */
struct use_terms {
    int64_t blind_ms;          /* a key may have been used this late without its clock showing it */
    int64_t recorded_blind_ms; /* the same for one that has a stored last use */
    int64_t loaded_from_s, loaded_until_s;
    int64_t load_counts;
    int64_t started_s;  /* only if an LFU policy may have left something in the clocks since */
    int64_t seen_ms;    /* by when it had ended then */
    int64_t ticking_ms; /* when the clock was last seen to start */
    int64_t thinned_ms;
    int64_t doubted_until_ms;          /* an earlier stamp may have missed a write */
    int64_t integers_doubted_until_ms; /* the same for a key that shares its clock */
    int64_t streams_are_awaited;
};

/* What only a replica or this proxy knows against deleting a key. */
enum use_elsewhere {
    USE_NONE,
    USE_ON_REPLICA,
    USE_UNKNOWN, /* a replica has loaded it too lately to know */
    USE_IN_USE,  /* it was read during a save, or a reader is blocked on it */
};

struct limits {
    int64_t above, below; /* the LCN lies strictly between these */
    int64_t written_by_ms;
    int64_t unused_ms; /* 0 if the idle clock does not matter */
    int64_t unstamped; /* 1 if a key without a stamp may be within them too. Rows are compared as bytes */
    /* 1 if a key must stay that a write without a stamp could have reached: a condition on writes, without
     * TRUST-STAMPS. */
    int64_t doubts_stamps;
    struct use_terms use; /* filled in last, by use_add_terms */
};

#define LIMITS_MET_BY_NONE ((struct limits){.above = -1, .below = 0})

/* Ask the holds first: see use/holds.h. */
struct limits limits_of(const struct conditions *conditions, const struct snapshot *snapshot);
/* The narrowest limits that every stamp within either of these meets. */
struct limits limits_join(struct limits a, struct limits b);
/* The limits that a key meets if it meets both. */
struct limits limits_meet(struct limits a, struct limits b);
bool limits_are_met_by_none(const struct limits *limits);
/* Adds them as the one word that limits.lua reads. */
void limits_encode(const struct limits *limits, struct words *words);

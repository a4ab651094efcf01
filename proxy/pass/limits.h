/* limits.h: conditions, turned into fixed numbers that a stamp can be compared with. */
#pragma once

#include "pass/snapshot.h"
#include "settings/condition.h"

struct limits {
    int64_t above, below; /* the LCN lies strictly between these */
    int64_t written_by_ms;
    int64_t unused_ms; /* 0 if the idle clock does not matter */
    int64_t unstamped; /* 1 if a key without a stamp may be within them too. Rows are compared as bytes */
    /* 1 if a key must stay that a write without a stamp could have reached: a condition on writes, without
     * TRUST-STAMPS. */
    int64_t doubts_stamps;
};

#define LIMITS_MET_BY_NONE ((struct limits){.above = -1, .below = 0})

/* Ask limits_refusal and the holds first: see verdict.h. */
struct limits limits_of(const struct conditions *conditions, const struct snapshot *snapshot);
/* The narrowest limits that every stamp within either of these meets. */
struct limits limits_join(struct limits a, struct limits b);
/* The limits that a key meets if it meets both. */
struct limits limits_meet(struct limits a, struct limits b);
bool limits_are_met_by_none(const struct limits *limits);
/* Adds them as the one word that limits.lua reads. */
void limits_encode(const struct limits *limits, struct words *words);

/* NULL, or why this Redis cannot judge the conditions. */
const char *limits_refusal(const struct conditions *conditions);

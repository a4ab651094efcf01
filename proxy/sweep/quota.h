/* quota.h: how many more keys a sweep may delete in a database, under LIMIT and sweep-max-deletes.
 *
 * The masters of a Cluster are swept side by side, so a walk reserves the keys that it may yet delete, and
 * gives back those that stay. The limits are thus never passed, and always reached. */
#pragma once

#include "sweep/verdict.h"

/* The first member of each walk's `own`. Zeroed, nothing is spent. */
struct quota_share {
    int64_t spent, reserved;
    /* A Cluster can hold as many keys of the proxy as of its clients, so a percentage must leave them out. */
    int64_t own_keys;
    int next_slot;
    bool is_counted;
};

enum {
    QUOTA_UNDECIDED = -1, /* nothing is left just now, but another walk may yet free some: ask again soon */
};

/* If the keys that a percentage is taken of have still to be counted, uses the step for that. */
MUST_CHECK bool quota_counts_keys(struct walk *walk);
int64_t quota_left(const struct walk *walk);
/* Once nothing is left: how many keys were deleted if sweep-max-deletes is why, or else 0. */
int64_t quota_braked_at(const struct walk *walk);

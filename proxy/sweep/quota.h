/* quota.h: how many more keys a sweep may delete in a database, under LIMIT and sweep-max-deletes.
 *
 * The masters of a Cluster are swept side by side, so a walk reserves keys before a call that may delete them
 * and gives back what the call did not use. The limits are thus never passed, and always reached. */
#pragma once

#include "pass/walk.h"

/* Zeroed, nothing is spent. */
struct quota {
    struct share *shares;
};

enum {
    QUOTA_UNDECIDED = -1, /* nothing is left just now, but another walk may yet free some: ask again soon */
};

/* Whether the keys that a percentage is taken of have still to be counted. If so, it fills in the next call
 * of that, whose reply is for quota_read_count. */
MUST_CHECK bool quota_needs_count(struct quota *quota, const struct walk *walk, struct control_call *call);
void quota_read_count(struct quota *quota, const struct walk *walk, const redisReply *reply);

int64_t quota_left(struct quota *quota, const struct walk *walk);
void quota_reserve(struct quota *quota, const struct walk *walk, int64_t keys);
int64_t quota_reserved(struct quota *quota, const struct walk *walk);
/* Ends the walk's reservation. */
void quota_spend(struct quota *quota, const struct walk *walk, int64_t keys);
/* The same after a call of unknown outcome, which may have deleted all that it reserved. */
void quota_forfeit(struct quota *quota, const struct walk *walk);
/* Once nothing is left: how many keys were deleted if sweep-max-deletes is why, or else 0. */
int64_t quota_braked_at(struct quota *quota, const struct walk *walk);

void quota_free(struct quota *quota);

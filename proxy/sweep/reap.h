/* reap.h: the only way by which the proxy deletes a client's key.
 *
 *     verdict -+-> check the server -> delete
 *              +-> examine -> archive -> log -> check the server -> delete    with sweep-archive or sweep-log
 *              +-> examine [-> log]                                           in a dry run
 *
 * The script that deletes has the last word: it judges each key as it is at that instant, and keeps an
 * archived key that is no longer as it was dumped. Idle times are worth only as much as the server that keeps
 * them, so where they matter INFO goes first, and the script follows its reply on the same connection. A
 * server that has just taken over is thus noticed before it is asked to delete anything. */
#pragma once

#include "sweep/quota.h"
#include "sweep/verdict.h"

/* The state of a pass that sweeps. Zeroed, it is new. */
struct reaping {
    struct proposal proposal;
    struct account account;
    struct quota quota;
    bool has_braked;
    uint64_t *failures; /* NULL, or the statistic of the record that failed: from then on keys stay */
    struct unsettled *unsettled; /* for each walk, the keys that it has recorded and not yet deleted */
};

/* Deals with all of the step's keys, and ends the step. */
void reap_keys(struct walk *walk);
/* Settles what a failed step of this walk, or with NULL of any, has left in the sweep log. */
void reap_tidy(struct reaping *reaping, const struct walk *walk);

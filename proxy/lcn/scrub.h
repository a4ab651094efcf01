/* scrub.h: one walk through the stamps of a database on one master, dropping those that are dead.
 *
 * A step is one script that scans, judges and drops, so it costs one round trip. The walk must keep up with
 * writers, so its share of Redis's time follows the share of dead stamps that it meets, from
 * sweep-time-percent up to a half. A lock, which is a note in the stamps hash, keeps other proxies from doing
 * the same work beside it. */
#pragma once

#include "base/gather.h"
#include "pass/pace.h"
#include "stamp/usage.h"

/* Zeroed, it is at rest. It must never be freed. */
struct scrub {
    bool running;
    bool stopping; /* the owner sets this, and no further step is taken */

    struct node *node;
    struct pace_account *account;
    int db;
    struct stamp_hash *hashes;
    size_t hash_count, hashes_done;
    char cursor[24];

    int64_t step_size;
    struct gather step; /* its reply and its time */
    int64_t checked, dropped, bytes, spent_us;
};

/* The walks of one node must share an account. */
void scrub_start(struct scrub *scrub, const struct stamp_store *store, struct pace_account *account);

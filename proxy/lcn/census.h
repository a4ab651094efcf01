/* census.h: which stamps hashes a master has, and what is in them, as last counted. */
#pragma once

#include "coord/lease.h"
#include "pass/walk.h"
#include "stamp/marks.h"

enum {
    MOST_HASHES_A_STEP = 128,
};

/* What census.lua returns for each hash. */
enum census_field {
    CENSUS_NAME,
    CENSUS_STAMPS,
    CENSUS_LOOSE,
    CENSUS_ENTRIES,
    CENSUS_BYTES,
    CENSUS_SALT,
};

struct stamps_hash {
    int slot;
    int64_t loose, entries; /* packed ones, each with a stamp or a last use */
    char salt[SALT_SIZE];
};

/* One database of one master. Never freed. */
struct store {
    struct node *node;
    int db;
    struct stamps_hash *hashes; /* by slot; only those that hold something */
    size_t hash_count;
    int64_t keys, loose, entries;
    uint64_t epoch; /* of the topology, when it was counted */

    /* The rest is upkeep.c's. Times are by the loop's clock, and 0 for never. */
    int64_t seen_keys, seen_stamps;
    int64_t departed_us;   /* when keys may last have gone */
    int64_t cold_since_us; /* no loose stamp that can be packed is older; INT64_MAX if there is none */
    int64_t cleared_us, sampled_us, packed_us, orphans_sought_us;
    int64_t loose_after_packing;
    bool is_tidying, is_seeking_orphans, had_feed, needs_names;
    struct lease tidying, seeking_orphans;
    struct store *next;
};

/* By database. */
struct store *census_stores(struct node *node);
/* Counts anew, and tells stamp/memory.c the totals. `then` runs afterwards, unless it failed. One census of a
 * node runs at a time, and an urgent one has all of Redis's time. */
void census_take(struct node *node, bool is_urgent, void (*then)(struct node *node, bool succeeded));
/* The place in store->hashes of the first hash from that slot on. */
size_t census_find(const struct store *store, int slot);

/* Starts an unlisted pass with one walk, which takes no snapshot. */
struct walk *upkeep_walk(const struct pass_kind *kind, struct node *node, int db);

/* tidy.h: the passes over a store's hashes; upkeep.c says when each runs. */
#pragma once

#include "lcn/census.h"

/* Which stamps must keep their names, because the change feed is to report when their keys go. */
enum names_kept {
    NAMES_OF_NONE,
    NAMES_OF_EXPIRING,
    NAMES_OF_ALL,
};

/* What tidy.lua returns. */
enum tidy_field {
    TIDY_HASHES_DONE,
    TIDY_CURSOR,
    TIDY_CHECKED,
    TIDY_NAME_BYTES,
    TIDY_CLEARED, /* loose stamps of keys that are gone */
    TIDY_PACKED,
    TIDY_GIVEN_BACK, /* stamps, loose or packed, and last uses without one */
    TIDY_LOOSE_GONE,
    TIDY_STAMPS_GONE,
    TIDY_BYTES_FREED,
    TIDY_OLDEST_MS, /* the age of the oldest loose stamp that was too young to pack, or -1 */
};

struct tidying {
    int64_t pack_after_ms; /* -1 to pack nothing */
    bool samples_first;    /* and goes on only if a page picked at random shows that to pay */
    struct lease *lease;   /* NULL for so short a walk that another proxy may do it too */
    void (*done)(struct store *store, const struct tidying *tidying);

    /* Results */
    bool is_complete;
    int64_t started_us;
    int64_t oldest_us; /* the time of the oldest loose stamp that was too young to pack, or INT64_MAX */
};

enum names_kept tidy_names_kept(struct node *node, int db);
/* Drops the loose stamps of keys that are gone, and packs those that are cold. */
void tidy_start(struct store *store, struct tidying tidying);
/* Packs and then drops stamps for as long as stamp/memory.c asks. */
void tidy_give_back(struct node *node);
/* Drops the packed entries of keys that are gone, and unpacks those that need their names. */
void orphans_start(struct store *store, struct lease *lease,
                   void (*done)(struct store *store, bool is_complete));

/* Whether the lease is NULL, or no other proxy has it. */
static inline bool upkeep_may_run(const struct lease *lease)
{
    return !lease || lease_is_held(lease) || lease_holder(lease).size == 0;
}

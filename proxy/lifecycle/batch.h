/* batch.h: the keys that one step works on. Zeroed, a batch is empty. */
#pragma once

#include "resp/writer.h"

enum {
    BATCH_STEP_SIZE = 200, /* as many keys as any of the scripts handles in about a millisecond */
};

struct row {
    struct slice key;    /* the row owns this and the detail */
    struct slice detail; /* for the script; usually the stamp as it was seen */
    int slot;
    int64_t lcn, written_ms;
    int64_t unused_ms; /* how long the script must find the key idle */
    bool unwanted;     /* batch_prune removes it */
    struct sieve *sieve;
};

struct batch {
    struct row *at;
    size_t count, capacity;
};

/* Copies both. The row stays where it is until the batch next changes. */
struct row *batch_add(struct batch *batch, struct slice key, struct slice detail);
void batch_prune(struct batch *batch);
void batch_drop_first(struct batch *batch, size_t count);
/* Leaves the batch empty and usable. */
void batch_free(struct batch *batch);

/* How many of the rows one call should take. */
size_t batch_step_count(const struct batch *batch);
/* Adds the first rows as the groups that each_group in common.lua reads. */
void batch_encode(const struct batch *batch, size_t count, struct words *words);

/* batch.h: the keys that one step works on, and how they are handed to a script. Zeroed, a batch is empty. */
#pragma once

#include "resp/writer.h"

enum {
    BATCH_STEP_SIZE = 300, /* as many keys as the slowest script handles in about a millisecond */
};

struct row {
    struct slice key;    /* the row owns this and the detail */
    struct slice detail; /* for the script; usually the stamp as it was seen */
    int slot;
    int64_t unused_ms; /* how long the script must find the key idle */
    bool unwanted;     /* batch_prune removes it */
};

struct batch {
    struct row *at;
    size_t count, capacity;
};

/* Copies both. */
void batch_add(struct batch *batch, struct slice key, struct slice detail);
void batch_prune(struct batch *batch);
void batch_drop_first(struct batch *batch, size_t count);
/* Brings together the rows that can share a group: by slot, then by unused_ms. */
void batch_sort(struct batch *batch);
/* Leaves the batch empty and usable. */
void batch_free(struct batch *batch);

/* How many of the rows one call should take. */
size_t batch_step_count(const struct batch *batch);
/* Adds that many rows, from the first on, as the groups that batch.lua reads. */
void batch_encode(const struct batch *batch, struct words *words);

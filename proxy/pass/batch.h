/* batch.h: the keys that one step works on, and how they are handed to a script. Zeroed, a batch is empty. */
#pragma once

#include "pass/limits.h"

enum {
    BATCH_STEP_SIZE = 300, /* as many keys as the slowest script handles in about a millisecond */
};

struct row {
    struct slice key; /* the row owns this and the detail */
    struct slice
        detail; /* text that a script needs with the key; all rows of a batch have one, or none has */
    int slot;
    int64_t lcn; /* only if a scan step was asked for numbers */
    int kept;    /* an enum kept_reason; see sweep/verdict.h */
    int type;    /* an enum key_type, and its memory: only after a rehearsal */
    int64_t bytes;
    int64_t used_ms, recorded_ms; /* its last use as far as is known, and the one that is stored; or 0 */
    enum use_elsewhere use;
    struct limits limits;    /* that a sweep's script must find the key within */
    struct rule_stats *rule; /* that they come from, or NULL */
    size_t place;            /* where its owner had it before the batch was sorted */
    bool unwanted;           /* batch_prune removes it */
};

struct batch {
    struct row *at;
    size_t count, capacity;
};

/* These copy. The row stays where it is until the batch next changes. */
struct row *batch_add(struct batch *batch, struct slice key);
void batch_add_with_detail(struct batch *batch, struct slice key, struct slice detail);
void batch_prune(struct batch *batch);
void batch_drop_first(struct batch *batch, size_t count);
/* Brings together the rows that can share a group: those of one slot that have the same limits. */
void batch_sort(struct batch *batch);
/* Leaves the batch empty and usable. */
void batch_free(struct batch *batch);

/* How many of the rows one call should take. */
size_t batch_step_count(const struct batch *batch);
/* Adds that many rows, from the first on, as the groups that batch.lua reads. */
void batch_encode(const struct batch *batch, struct words *words);

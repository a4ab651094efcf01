/* latest.h: picking the latest copy of each key, among all that the archives have.
 *
 * Passes overlap, on several hosts, so no order of files would do: copies are compared by their times. Keys
 * are told apart by a digest. When the table can grow no more, it narrows the range of digests that it takes,
 * and the keys that fall outside wait for a later round. */
#pragma once

#include "base/buffer.h"

/* Readers send these as they are, so a change needs a new name for the section in exchange.c. */
struct copy {
    uint64_t digest[2]; /* of the key's name */
    int64_t at_ms;
    int64_t offset;
    int32_t db;
    uint32_t file;   /* by its reader's count */
    uint32_t bytes;  /* of memory */
    uint32_t reader; /* by the restore's count */
};

/* Of digest[0]. */
struct digest_range {
    uint64_t first, last;
};

#define EVERY_DIGEST ((struct digest_range){0, UINT64_MAX})

struct latest {
    struct digest_range range;
    struct copy *at;
    size_t count, capacity;
    /* Asked before the table grows past its first size. */
    bool (*may_hold)(struct latest *latest, size_t bytes);
};

static inline bool digest_is_in(struct digest_range range, const struct copy *copy)
{
    return copy->digest[0] >= range.first && copy->digest[0] <= range.last;
}

void latest_add(struct latest *latest, const struct copy *copy);
/* Leaves one copy of each key, in the order in which they can be read. */
void latest_finish(struct latest *latest);
/* Empties the table for the next range. False if there is none. */
MUST_CHECK bool latest_next_round(struct latest *latest);

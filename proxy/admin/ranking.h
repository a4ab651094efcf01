/* ranking.h: the most frequent names among any number of them, in a table of fixed size.
 *
 * This is the Space-Saving algorithm, run in small buckets. A new name takes the place of the bucket's
 * weakest and inherits its score, so a frequent name soon outranks any stream of rare ones. The counts that
 * are reported are the name's own, since it last entered the table, and so are never inflated by what it
 * inherited. */
#pragma once

#include "base/buffer.h"

enum {
    RANKING_SIZE = 1024,
    RANKING_PERIODS = 6,
    RANKING_LONGEST_KEY = 512,
};

struct ranked {
    struct slice name; /* NULL data in an unused place */
    struct slice key;  /* an example of the keys that it stands for; NULL data if that was too long to keep */
    int db;            /* of that key */
    unsigned hash;
    uint64_t score, total, counts[RANKING_PERIODS];
};

struct ranking {
    int64_t period_us; /* counts are forgotten after RANKING_PERIODS of these; never if it is 0 */
    int64_t period;
    size_t newcomers; /* names that have entered the table; the owner may reset it */
    struct ranked places[RANKING_SIZE];
};

/* Copies what it keeps. The caller bounds the size of `name`. */
void ranking_add(struct ranking *ranking, struct slice name, int db, struct slice key, uint64_t count);
/* Moves the count of one name to another. */
void ranking_rename(struct ranking *ranking, struct ranked *place, struct slice name);
/* Fills `order` with the names that have a count, the highest first, and returns how many there are. */
size_t ranking_sort(struct ranking *ranking, const struct ranked *order[RANKING_SIZE]);

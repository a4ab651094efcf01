/* tally.h: keys and bytes by prefix and by age, in bounded memory. Zeroed, a tally is empty. */
#pragma once

#include "base/slice.h"

#include <uthash.h>

enum {
    TALLY_MOST_PREFIXES = 10000, /* keys of further prefixes count only in the total */
    TALLY_LONGEST_PREFIX = 40,
    TALLY_AGES = 8,
};

struct amount {
    int64_t keys, bytes;
};

/* A prefix ends with the first colon. Keys that have none near their start share the empty prefix. */
struct prefix {
    char text[TALLY_LONGEST_PREFIX];
    size_t size;
    struct amount amount;
    UT_hash_handle hh;
};

struct tally {
    struct prefix *prefixes; /* a hash table */
    struct amount total;     /* of all that was added by prefix */
    struct amount by_age[TALLY_AGES];
    struct amount unstamped;
};

void tally_add_by_prefix(struct tally *tally, struct slice key, int64_t bytes);
void tally_add_by_age(struct tally *tally, int64_t age_ms, int64_t bytes);
void tally_add_unstamped(struct tally *tally, int64_t bytes);

/* Puts the prefix with the most bytes first. */
void tally_sort(struct tally *tally);
const char *tally_age_label(size_t age);
void tally_release(struct tally *tally);

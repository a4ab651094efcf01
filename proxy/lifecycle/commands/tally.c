#include "lifecycle/commands/tally.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    MINUTE = 60,
    HOUR = 60 * MINUTE,
    DAY = 24 * HOUR,
};

static const struct {
    const char *label;
    int64_t under_seconds;
} ages[TALLY_AGES] = {
    {"under 1 minute", MINUTE},     {"1 to 60 minutes", HOUR},    {"1 to 24 hours", DAY},
    {"1 to 7 days", 7L * DAY},      {"7 to 30 days", 30L * DAY},  {"30 to 90 days", 90L * DAY},
    {"90 to 365 days", 365L * DAY}, {"over 365 days", INT64_MAX},
};

static void add_key(struct amount *amount, int64_t bytes)
{
    amount->keys++;
    amount->bytes += bytes;
}

void tally_add_by_prefix(struct tally *tally, struct slice key, int64_t bytes)
{
    const char *colon = memchr(key.data, ':', MIN(key.size, TALLY_LONGEST_PREFIX));
    size_t size = colon ? (size_t)(colon - key.data) + 1 : 0;
    struct prefix *prefix;
    HASH_FIND(hh, tally->prefixes, key.data, size, prefix);
    if (!prefix && HASH_COUNT(tally->prefixes) < TALLY_MOST_PREFIXES) {
        prefix = alloc_zeroed(sizeof *prefix);
        memcpy(prefix->text, key.data, size);
        prefix->size = size;
        HASH_ADD(hh, tally->prefixes, text, size, prefix);
    }
    if (prefix)
        add_key(&prefix->amount, bytes);
    add_key(&tally->total, bytes);
}

void tally_add_by_age(struct tally *tally, int64_t age_ms, int64_t bytes)
{
    size_t age = 0;
    while (age_ms / 1000 >= ages[age].under_seconds)
        age++;
    add_key(&tally->by_age[age], bytes);
}

void tally_add_unstamped(struct tally *tally, int64_t bytes)
{
    add_key(&tally->unstamped, bytes);
}

static int most_bytes_first(const struct prefix *a, const struct prefix *b)
{
    return (a->amount.bytes < b->amount.bytes) - (a->amount.bytes > b->amount.bytes);
}

void tally_sort(struct tally *tally)
{
    HASH_SORT(tally->prefixes, most_bytes_first);
}

const char *tally_age_label(size_t age)
{
    return ages[age].label;
}

void tally_release(struct tally *tally)
{
    struct prefix *prefix = tally->prefixes;
    HASH_CLEAR(hh, tally->prefixes);
    while (prefix) {
        struct prefix *next = prefix->hh.next;
        free(prefix);
        prefix = next;
    }
}

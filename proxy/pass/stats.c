#include "pass/stats.h"

#include <uthash.h>

struct entry {
    struct rule_stats stats;
    UT_hash_handle hh;
};

struct sweeper_stats sweeper_stats;
static struct entry *entries;

struct rule_stats *rule_stats_of(struct slice text)
{
    struct entry *entry;
    HASH_FIND(hh, entries, text.data, text.size, entry);
    if (!entry) {
        entry = alloc_zeroed(sizeof *entry);
        entry->stats.text = slice_copy(text);
        HASH_ADD_KEYPTR(hh, entries, entry->stats.text.data, text.size, entry);
    }
    return &entry->stats;
}

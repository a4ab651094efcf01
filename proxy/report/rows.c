/* rows.c: from all the families that were found to the rows of a report. */
#include "report/families.h"

#include "base/glob.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    STRAY_UNDER_ONE_IN = 10, /* of its host's keys and bytes */
    SHORTEST_WORD = 3,
    SHORTEST_TOKEN = 16,

    /* These bound the work of comparing families with each other. */
    MOST_HOSTS = 30,
    MOST_STRAYS = 2000,
    MOST_FAMILIES_COMPARED = 300,
};

#define STAR SLICE("*")

static int by_glob(const void *a, const void *b)
{
    return strcmp(((const struct family_entry *)a)->family.glob,
                  ((const struct family_entry *)b)->family.glob);
}

static int most_bytes_first(const void *a, const void *b)
{
    struct amount first = ((const struct family_entry *)a)->leaf->tally.all;
    struct amount second = ((const struct family_entry *)b)->leaf->tally.all;
    int64_t ahead = first.bytes != second.bytes ? first.bytes - second.bytes : first.keys - second.keys;
    return ahead == 0 ? by_glob(a, b) : ahead < 0 ? 1 : -1;
}

/* Branches can spell the same glob, since neighbouring stars become one. Returns how many entries remain. */
static size_t join_equal_globs(struct family_entry *entries, size_t count)
{
    qsort(entries, count, sizeof *entries, by_glob);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (kept > 0 && by_glob(&entries[kept - 1], &entries[i]) == 0)
            tally_add(&entries[kept - 1].leaf->tally, &entries[i].leaf->tally);
        else
            entries[kept++] = entries[i];
    }
    return kept;
}

static size_t count_of(const char *text, char wanted)
{
    size_t count = 0;
    for (; *text; text++)
        count += *text == wanted;
    return count;
}

/* Whether the host's glob matches all that the other does. Matching the other's text shows that, unless a
 * wildcard for one byte meets a star, or a literal meets the inside of brackets. */
static bool includes(const struct family *host, const struct family *other)
{
    const char *wildcard = strpbrk(host->glob, "*?[");
    bool is_prefix = wildcard == host->glob + host->size - 1 && *wildcard == '*';
    return (is_prefix || (!strpbrk(host->glob, "?[") && !strchr(other->glob, '['))) &&
           glob_match(family_glob(host), family_glob(other));
}

/* A few random identifiers look partly like words or separators, as in "sess:Xk*_fT-*". Those strays differ
 * from their real family in nothing that could be a field, or a word that several keys share. */
static bool is_stray_of(const struct family_entry *entry, const struct family_entry *host)
{
    struct amount own = entry->leaf->tally.all, hosts = host->leaf->tally.all;
    if (own.keys * STRAY_UNDER_ONE_IN > hosts.keys || own.bytes * STRAY_UNDER_ONE_IN > hosts.bytes ||
        host->family.glob[0] == '*' || !includes(&host->family, &entry->family) ||
        count_of(entry->family.glob, ':') != count_of(host->family.glob, ':'))
        return false;
    if (own.keys == 1 &&
        (strchr(entry->family.glob, '*') || entry->family.size >= host->family.size + SHORTEST_TOKEN))
        return true;
    struct family_part part;
    for (struct slice rest = family_glob(&entry->family); family_take_part(&rest, &part);) {
        size_t letters = part.word.size - slice_contains(part.word, STAR);
        if (letters >= SHORTEST_WORD && !slice_contains(family_glob(&host->family), part.word))
            return false;
    }
    return true;
}

/* The entries must have the most bytes first. Returns how many remain. */
static size_t join_strays(struct family_entry *entries, size_t count)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        size_t host = 0, hosts = i < MOST_STRAYS ? MIN(kept, MOST_HOSTS) : 0;
        while (host < hosts && !is_stray_of(&entries[i], &entries[host]))
            host++;
        if (host < hosts)
            tally_add(&entries[host].leaf->tally, &entries[i].leaf->tally);
        else
            entries[kept++] = entries[i];
    }
    return kept;
}

static bool overlaps(const struct family_entry *entry, const struct family_entry *all, size_t count)
{
    for (const struct family_entry *other = all; other < all + MIN(count, MOST_FAMILIES_COMPARED); other++)
        if (other != entry && glob_match(family_glob(&entry->family), other->leaf->example))
            return true;
    return false;
}

struct family_rows families_largest(struct families *families, size_t most)
{
    struct family_rows rows = {.at = alloc_zeroed(most * sizeof *rows.at)};
    size_t count;
    struct family_entry *entries = families_list(families, &count);
    count = join_equal_globs(entries, count);
    qsort(entries, count, sizeof *entries, most_bytes_first);
    count = join_strays(entries, count);
    qsort(entries, count, sizeof *entries, most_bytes_first);
    for (const struct family_entry *entry = entries; entry < entries + count; entry++) {
        if (rows.count == most || slice_equal(family_glob(&entry->family), STAR))
            tally_add(&rows.others, &entry->leaf->tally);
        else
            rows.at[rows.count++] =
                (struct family_row){entry->family, entry->leaf->tally, overlaps(entry, entries, count)};
    }
    free(entries);
    return rows;
}

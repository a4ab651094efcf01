#include "report/families.h"

#include "base/glob.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/param.h>
#include <uthash.h>
#include <utlist.h>

/* NOLINTBEGIN(misc-no-recursion): the tree is no deeper than a glob is long. */

enum {
    MOST_BRANCHES = 8192,
    BRANCHES_AFTER_PRUNING = MOST_BRANCHES * 3 / 4,

    MANY_WORDS = 100,     /* after one start, are identifiers however many keys each has */
    MANY_RARE_WORDS = 16, /* are too, but only the end shows that they are rare */
    RARE_UNDER_KEYS = 10,
    STANDS_OUT = 8, /* with this many times its siblings' mean of keys, or with one in so many of the bytes */
    MOST_SEPARATORS_COMPARED = 16,

    STRAY_UNDER_ONE_IN = 10, /* of its host's keys and bytes */
    SHORTEST_WORD = 3,
    SHORTEST_TOKEN = 16,
    /* These bound the work of comparing families with each other. */
    MOST_HOSTS = 30,
    MOST_STRAYS = 2000,
};

#define STAR SLICE("*")

/* The keys whose glob ends at a branch. */
struct leaf {
    struct tally tally;
    /* These also cover the keys that are not counted. */
    int64_t keys;
    size_t shortest_name, longest_name;
    struct slice example; /* the start of one key's name */
    bool example_is_whole;
};

struct family_entry {
    struct family family;
    struct leaf *leaf; /* still the tree's */
};

/* What a branch is looked up by. The label is its part of the glob. */
struct place {
    struct branch *parent;
    char label[FAMILY_LONGEST + 1];
};

struct branch {
    struct place place;
    struct family_part part; /* points into the label */
    struct amount amount;    /* with all that is below it */
    bool absorbs;            /* a star into which words were folded, so that new words join it too */
    struct leaf *leaf;
    struct branch *children, *prev, *next;
    UT_hash_handle hh;
};

/* The tree */

static size_t set_place(struct place *place, struct branch *parent, struct family_part part)
{
    place->parent = parent;
    memcpy(mempcpy(place->label, part.word.data, part.word.size), part.separators.data, part.separators.size);
    return offsetof(struct place, label) + part.word.size + part.separators.size;
}

static struct branch *find_child(const struct families *families, struct branch *parent,
                                 struct family_part part)
{
    struct place place;
    size_t size = set_place(&place, parent, part);
    struct branch *child;
    /* NOLINTNEXTLINE(clang-analyzer-core.*): it cannot follow a pointer that is hashed as bytes. */
    HASH_FIND(hh, families->index, &place, size, child);
    return child;
}

static bool can_fold(struct family_part part)
{
    return part.word.size > 0 && !slice_equal(part.word, STAR);
}

static struct branch *child_for(struct families *families, struct branch *parent, struct family_part part)
{
    struct branch *child = find_child(families, parent, part);
    if (child)
        return child;
    child = can_fold(part) ? find_child(families, parent, (struct family_part){STAR, part.separators}) : NULL;
    if (child && child->absorbs)
        return child;

    child = alloc_zeroed(sizeof *child);
    size_t size = set_place(&child->place, parent, part);
    const char *label = child->place.label;
    child->part =
        (struct family_part){{label, part.word.size}, {label + part.word.size, part.separators.size}};
    HASH_ADD(hh, families->index, place, size, child);
    DL_APPEND(parent->children, child);
    return child;
}

static void free_leaf(struct leaf *leaf)
{
    if (leaf)
        free((char *)leaf->example.data);
    free(leaf);
}

static void leaf_add(struct leaf *leaf, const struct leaf *more)
{
    tally_add(&leaf->tally, &more->tally);
    leaf->keys += more->keys;
    leaf->shortest_name = MIN(leaf->shortest_name, more->shortest_name);
    leaf->longest_name = MAX(leaf->longest_name, more->longest_name);
}

/* Moves all keys of a branch to another, and frees it. With `flat` they all end up in that one's leaf. */
static void merge(struct families *families, struct branch *from, struct branch *to, bool flat)
{
    to->amount.keys += from->amount.keys;
    to->amount.bytes += from->amount.bytes;
    to->absorbs |= from->absorbs && !flat;
    struct branch *child, *next;
    DL_FOREACH_SAFE (from->children, child, next) {
        if (flat)
            child->amount = (struct amount){0}; /* `to` has it already */
        merge(families, child, flat ? to : child_for(families, to, child->part), flat);
    }
    if (from->leaf && to->leaf) {
        leaf_add(to->leaf, from->leaf);
        free_leaf(from->leaf);
    } else if (from->leaf) {
        to->leaf = from->leaf;
    }
    DL_DELETE(from->place.parent->children, from);
    assert(families->index);
    HASH_DELETE(hh, families->index, from);
    free(from);
}

/* Folding and cutting */

/* The words after one start that have the same separators after them. */
struct siblings {
    struct family separators;
    int64_t words, keys;
};

/* NULL if there are too many kinds of separators to keep apart. */
static struct siblings *siblings_of(struct siblings *all, const struct branch *child)
{
    struct slice separators = child->part.separators;
    for (struct siblings *at = all; can_fold(child->part) && at < all + MOST_SEPARATORS_COMPARED; at++) {
        if (at->words == 0) {
            memcpy(at->separators.glob, separators.data, separators.size);
            at->separators.size = separators.size;
        }
        if (slice_equal(family_glob(&at->separators), separators))
            return at;
    }
    return NULL;
}

/* Whether its glob is empty, or only separators, as after a binary header. */
static bool has_no_word(const struct branch *branch)
{
    return branch->part.word.size == 0;
}

static bool stands_out(const struct branch *branch, const struct branch *above)
{
    return branch->amount.bytes * STANDS_OUT > above->amount.bytes;
}

static bool is_identifier(const struct branch *child, const struct siblings *siblings, bool at_end)
{
    const struct branch *parent = child->place.parent;
    bool is_first_word = has_no_word(parent), is_rare = child->amount.keys < RARE_UNDER_KEYS;
    if (stands_out(child, parent))
        return false;
    /* A first word is most often the name of a kind of key, and a glob says little without it. */
    if (is_first_word && !is_rare && siblings->words < 10L * MANY_WORDS)
        return false;
    return siblings->words >= MANY_WORDS &&
           (!is_first_word || at_end || siblings->words >= 10L * MANY_WORDS) &&
           child->amount.keys * siblings->words <= STANDS_OUT * siblings->keys;
}

static void fold_children(struct families *families, struct branch *parent, bool at_end)
{
    struct siblings all[MOST_SEPARATORS_COMPARED] = {0};
    struct branch *child, *next;
    DL_FOREACH (parent->children, child) {
        struct siblings *siblings = siblings_of(all, child);
        if (siblings) {
            siblings->words++;
            siblings->keys += child->amount.keys;
        }
    }
    DL_FOREACH_SAFE (parent->children, child, next) {
        const struct siblings *siblings = siblings_of(all, child);
        if (!siblings || !is_identifier(child, siblings, at_end))
            continue;
        struct branch *star = child_for(families, parent, (struct family_part){STAR, child->part.separators});
        star->absorbs = true;
        merge(families, child, star, false);
    }
}

/* An identifier may be a phrase, as in "flag:dark_mode" and "flag:new_checkout", of which no one word has
 * many siblings. A phrase runs to the next colon or the end of the name. */
static bool ends_phrase(const struct branch *branch)
{
    return branch->part.separators.size == 0 || slice_contains(branch->part.separators, SLICE(":"));
}

static bool is_rare_phrase(const struct branch *end, const struct branch *start)
{
    return end->amount.keys < RARE_UNDER_KEYS && !stands_out(end, start) &&
           (end->place.parent != start || can_fold(end->part));
}

static int64_t count_rare_phrases(const struct branch *branch, const struct branch *start)
{
    if (ends_phrase(branch))
        return is_rare_phrase(branch, start);
    int64_t count = 0;
    for (const struct branch *child = branch->children; child; child = child->next)
        count += count_rare_phrases(child, start);
    return count;
}

static void fold_rare_phrases(struct families *families, struct branch *branch, struct branch *start)
{
    if (!ends_phrase(branch)) {
        struct branch *child, *next;
        DL_FOREACH_SAFE (branch->children, child, next)
            fold_rare_phrases(families, child, start);
    } else if (is_rare_phrase(branch, start)) {
        for (struct branch *above = branch->place.parent; above != start; above = above->place.parent) {
            above->amount.keys -= branch->amount.keys;
            above->amount.bytes -= branch->amount.bytes;
        }
        merge(families, branch,
              child_for(families, start, (struct family_part){STAR, branch->part.separators}), false);
    }
}

/* If nearly all phrases start with one word, that word belongs to the family's name. */
static void fold_phrases(struct families *families, struct branch *start)
{
    int64_t phrases = 0, most_of_one_word = 0;
    struct branch *child, *next;
    DL_FOREACH (start->children, child) {
        int64_t count = count_rare_phrases(child, start);
        phrases += count;
        most_of_one_word = MAX(most_of_one_word, count);
    }
    if (phrases < MANY_RARE_WORDS || most_of_one_word * 4 > phrases * 3)
        return;
    DL_FOREACH_SAFE (start->children, child, next)
        fold_rare_phrases(families, child, start);
}

static void fold(struct families *families, struct branch *parent, bool at_end)
{
    if (at_end && !has_no_word(parent))
        fold_phrases(families, parent);
    if (parent->children && parent->children->next)
        fold_children(families, parent, at_end);
    for (struct branch *child = parent->children; child; child = child->next)
        fold(families, child, at_end);
}

static void cut(struct families *families, struct branch *parent, int64_t most_keys)
{
    static const struct family_part rest = {{"*", 1}, {"", 0}};
    struct branch *child, *next;
    DL_FOREACH_SAFE (parent->children, child, next) {
        if (child->amount.keys > most_keys || stands_out(child, families->root))
            cut(families, child, most_keys);
        else if (can_fold(child->part) || child->part.separators.size > 0)
            merge(families, child, child_for(families, parent, rest), true);
    }
}

static void prune(struct families *families)
{
    fold(families, families->root, false);
    for (int64_t most_keys = 1; HASH_COUNT(families->index) > BRANCHES_AFTER_PRUNING; most_keys *= 2)
        cut(families, families->root, most_keys);
}

static void note_key(struct branch *branch, struct slice key, const struct measurement *measurement)
{
    if (!branch->leaf) {
        branch->leaf = alloc_zeroed(sizeof *branch->leaf);
        branch->leaf->example = slice_copy((struct slice){key.data, MIN(key.size, LONGEST_NAME_SHOWN)});
        branch->leaf->example_is_whole = key.size <= LONGEST_NAME_SHOWN;
        branch->leaf->shortest_name = key.size;
    }
    struct leaf *leaf = branch->leaf;
    leaf->keys++;
    leaf->shortest_name = MIN(leaf->shortest_name, key.size);
    leaf->longest_name = MAX(leaf->longest_name, key.size);
    if (measurement)
        tally_add_key(&leaf->tally, measurement);
}

void families_add(struct families *families, struct slice key, const struct family *family,
                  const struct measurement *measurement)
{
    if (!families->root)
        families->root = alloc_zeroed(sizeof *families->root);
    if (HASH_COUNT(families->index) >= MOST_BRANCHES)
        prune(families);
    struct branch *branch = families->root;
    struct family_part part;
    for (struct slice rest = family_glob(family);; branch = child_for(families, branch, part)) {
        branch->amount.keys++;
        branch->amount.bytes += measurement ? measurement->bytes : 0;
        if (!family_take_part(&rest, &part))
            break;
    }
    note_key(branch, key, measurement);
}

/* The result */

static struct family_entry *list_leaves(const struct branch *branch, const struct family *family,
                                        struct family_entry *end)
{
    if (branch->leaf)
        *end++ = (struct family_entry){*family, branch->leaf};
    for (const struct branch *child = branch->children; child; child = child->next) {
        struct family longer = *family;
        family_add_part(&longer, child->part);
        end = list_leaves(child, &longer, end);
    }
    return end;
}

/* Folds for the last time. Two entries may have the same glob. The caller frees the list. */
static struct family_entry *list_entries(struct families *families, size_t *count)
{
    struct family_entry *entries = alloc_zeroed((HASH_COUNT(families->index) + 1) * sizeof *entries),
                        *end = entries;
    if (families->root) {
        fold(families, families->root, true);
        end = list_leaves(families->root, &(struct family){0}, entries);
    }
    *count = (size_t)(end - entries);
    return entries;
}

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
            leaf_add(entries[kept - 1].leaf, entries[i].leaf);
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
    struct amount own = {entry->leaf->keys, entry->leaf->tally.all.bytes};
    struct amount hosts = {host->leaf->keys, host->leaf->tally.all.bytes};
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
            leaf_add(entries[host].leaf, entries[i].leaf);
        else
            entries[kept++] = entries[i];
    }
    return kept;
}

static bool overlaps(const struct family_entry *entry, const struct family_entry *all, size_t count)
{
    struct slice glob = family_glob(&entry->family);
    struct slice start = {glob.data, strcspn(glob.data, "*?[")};
    /* Question marks alone match any name of their length, which one example would seldom show. */
    bool is_only_a_length = glob.size > 0 && strspn(glob.data, "?") == glob.size;
    ARRAY_FOREACH (const struct family_entry, other, all, count) {
        const struct leaf *leaf = other->leaf;
        if (other != entry && slice_starts_with(leaf->example, start) &&
            (is_only_a_length ? leaf->shortest_name <= glob.size && glob.size <= leaf->longest_name
                              : glob_match(glob, leaf->example)))
            return true;
    }
    return false;
}

struct family_rows families_largest(struct families *families, size_t most)
{
    struct family_rows rows = {.at = alloc_zeroed(most * sizeof *rows.at)};
    size_t count;
    struct family_entry *entries = list_entries(families, &count);
    count = join_equal_globs(entries, count);
    qsort(entries, count, sizeof *entries, most_bytes_first);
    count = join_strays(entries, count);
    qsort(entries, count, sizeof *entries, most_bytes_first);
    ARRAY_FOREACH (const struct family_entry, entry, entries, count) {
        const struct leaf *leaf = entry->leaf;
        if (rows.count == most || slice_equal(family_glob(&entry->family), STAR))
            tally_add(&rows.others, &leaf->tally);
        else if (leaf->tally.all.keys > 0)
            rows.at[rows.count++] =
                (struct family_row){entry->family, leaf->tally, overlaps(entry, entries, count),
                                    leaf->example_is_whole ? leaf->example : SLICE("")};
    }
    free(entries);
    return rows;
}

static void free_branch(struct branch *branch)
{
    struct branch *child, *next;
    DL_FOREACH_SAFE (branch->children, child, next)
        free_branch(child);
    free_leaf(branch->leaf);
    free(branch);
}

void families_free(struct families *families)
{
    HASH_CLEAR(hh, families->index);
    if (families->root)
        free_branch(families->root);
    families->root = NULL;
}

/* NOLINTEND(misc-no-recursion) */

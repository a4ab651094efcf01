#include "report/families.h"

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

    LONGEST_EXAMPLE = 200,
};

#define STAR SLICE("*")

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
        tally_add(&to->leaf->tally, &from->leaf->tally);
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
    int64_t words, rare_words, keys;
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

static bool is_identifier(const struct branch *child, const struct siblings *siblings, bool at_end)
{
    const struct branch *parent = child->place.parent;
    bool is_first_word = !parent->place.parent, is_rare = child->amount.keys < RARE_UNDER_KEYS;
    if (child->amount.bytes * STANDS_OUT > parent->amount.bytes)
        return false;
    /* A first word is most often the name of a kind of key, and a glob says little without it. */
    if (is_first_word && !is_rare && siblings->words < 10L * MANY_WORDS)
        return false;
    if (siblings->words >= MANY_WORDS && (!is_first_word || at_end || siblings->words >= 10L * MANY_WORDS))
        return child->amount.keys * siblings->words <= STANDS_OUT * siblings->keys;
    return at_end && is_rare && !is_first_word && siblings->rare_words >= MANY_RARE_WORDS;
}

static void fold_children(struct families *families, struct branch *parent, bool at_end)
{
    struct siblings all[MOST_SEPARATORS_COMPARED] = {0};
    struct branch *child, *next;
    DL_FOREACH (parent->children, child) {
        struct siblings *siblings = siblings_of(all, child);
        if (siblings) {
            siblings->words++;
            siblings->rare_words += child->amount.keys < RARE_UNDER_KEYS;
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

static void fold(struct families *families, struct branch *parent, bool at_end)
{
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
        if (child->amount.keys > most_keys || child->amount.bytes * STANDS_OUT > families->root->amount.bytes)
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
        branch->amount.bytes += measurement->bytes;
        if (!family_take_part(&rest, &part))
            break;
    }
    if (!branch->leaf) {
        branch->leaf = alloc_zeroed(sizeof *branch->leaf);
        branch->leaf->example = slice_copy((struct slice){key.data, MIN(key.size, LONGEST_EXAMPLE)});
    }
    tally_add_key(&branch->leaf->tally, measurement);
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

struct family_entry *families_list(struct families *families, size_t *count)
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

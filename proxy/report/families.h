/* families.h: a tally for each family of keys, in bounded memory, learning what one name cannot show.
 *
 * The globs of base/family.h are kept in a tree with a node for each part, so "user:alice:cart" and
 * "user:bob:cart" branch after "user:". Where a great many words follow the same start, they are identifiers
 * too: their branches are folded into one under a star, which gives "user:*:cart". A word with far more keys
 * or bytes than its siblings keeps its branch. Folding happens when the tree is full, and at the end. If it
 * does not make room, the smallest branches are cut off and counted under their parent's star.
 * Either way a family's glob matches every key that it counts. */
#pragma once

#include "base/family.h"
#include "report/tally.h"

/* Zeroed, it is empty. */
struct families {
    struct branch *root;
    struct branch *index; /* a hash table of all the others */
};

/* The keys whose glob ends at a branch. */
struct leaf {
    struct tally tally;
    struct slice example; /* the start of one key's name */
};

struct family_entry {
    struct family family;
    struct leaf *leaf; /* still the tree's */
};

void families_add(struct families *families, struct slice key, const struct family *family,
                  const struct measurement *measurement);
/* Folds for the last time. Two entries may have the same glob. The caller frees the list. */
struct family_entry *families_list(struct families *families, size_t *count);
void families_free(struct families *families);

/* The result, which rows.c makes from that list. */

struct family_row {
    struct family family;
    struct tally tally;
    bool overlaps; /* the glob also matches keys that another row counts */
};

struct family_rows {
    struct family_row *at; /* the most bytes first. The caller frees it */
    size_t count;
    struct tally others; /* of smaller families, and of names that have nothing in common */
};

/* Call it once: it joins the tallies of families that belong together. */
struct family_rows families_largest(struct families *families, size_t most);

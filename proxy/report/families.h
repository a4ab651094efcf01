/* families.h: adding up keys by family, in bounded memory, and learning what one name cannot show.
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

enum {
    LONGEST_NAME_SHOWN = 200,
};

/* Zeroed, it is empty. */
struct families {
    struct branch *root;
    struct branch *index; /* a hash table of all the others */
};

struct family_row {
    struct family family;
    struct tally tally;
    bool overlaps;        /* the glob also matches keys of another family */
    struct slice example; /* one of its keys; empty if that name is too long. It is still the tree's */
};

struct family_rows {
    struct family_row *at; /* the most bytes first. The caller frees it */
    size_t count;
    struct tally others; /* of smaller families, and of names that have nothing in common */
};

/* Without a measurement the key is not counted, but still shows which globs overlap. */
void families_add(struct families *families, struct slice key, const struct family *family,
                  const struct measurement *measurement);
/* Call it once, after the last key. */
struct family_rows families_largest(struct families *families, size_t most);
void families_free(struct families *families);

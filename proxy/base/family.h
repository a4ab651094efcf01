/* family.h: from a key's name to the glob of its family: "user:1042:cart" gives "user:*:cart".
 *
 * A name is read as words between separators, and a separator is any ASCII that is no letter or digit. Words
 * that identify one thing (numbers, UUIDs, hashes, random tokens, mail addresses, binary data) become stars.
 * A serializer's binary header becomes question marks, as in "???????cart:*".
 * The glob always matches the name. It is valid UTF-8 without spaces, quotes or backslashes, so it can be
 * pasted into a settings file or redis-cli as it is. One name cannot show that "alice" is an identifier too;
 * the report learns that from many, in report/families.h. */
#pragma once

#include "base/buffer.h"

enum {
    FAMILY_LONGEST = 127,
};

/* Zeroed, it is the empty glob, which is the family of the empty name. */
struct family {
    size_t size;
    char glob[FAMILY_LONGEST + 1]; /* ends in a NUL */
};

/* Allocates nothing, and reads only the start of a long name. */
void family_of(struct slice key, struct family *family);

static inline struct slice family_glob(const struct family *family)
{
    return (struct slice){family->glob, family->size};
}

/* A glob is a row of parts. Each is a word, which may be empty or hold a star, and the separators after it.
 */
struct family_part {
    struct slice word, separators;
};

/* Takes the first part from a glob. False once it is empty. */
bool family_take_part(struct slice *glob, struct family_part *part);
/* Builds a glob from parts. Stars with only minor separators between them become one. */
void family_add_part(struct family *family, struct family_part part);

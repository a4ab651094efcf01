/* cursor.h: the text of a cursor, which holds a feed's nonce and a place in each of its streams. */
#pragma once

#include "feed/place.h"

struct cursor {
    int64_t nonce;
    struct place *places;
    size_t count;
};

/* Fills an empty cursor, which must be freed whatever the result. */
MUST_CHECK bool cursor_parse(struct slice text, struct cursor *cursor);
/* Appends it as a bulk string. */
void cursor_write(const struct cursor *cursor, struct buffer *out);

void cursor_add(struct cursor *cursor, struct place place);
bool cursor_has(const struct cursor *cursor, int slot);
/* Leaves the cursor empty and usable. */
void cursor_free(struct cursor *cursor);

/* text.h: reading bytes as text. */
#pragma once

#include "base/buffer.h"

/* Telling text from other bytes. */

/* The size of the well-formed character that starts `text`, or 0. */
size_t utf8_character_size(struct slice text);
/* The same, but also 0 for a character that is invisible or changes how the text around it is shown. */
size_t utf8_printable_size(struct slice text);
bool utf8_is_valid(struct slice text);

/* Splitting a line into words, with the quotes and escapes of redis.conf and inline commands. */

enum quoted_result {
    QUOTED_WORD,
    QUOTED_END,
    QUOTED_UNBALANCED,
};

/* Takes the next word from `rest` and appends it, unquoted, to `word`. */
MUST_CHECK enum quoted_result quoted_next(struct slice *rest, struct buffer *word);

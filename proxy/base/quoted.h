/* quoted.h: splitting a line into words, with the quotes and escapes of redis.conf and inline commands. */
#pragma once

#include "base/buffer.h"

enum quoted_result {
    QUOTED_WORD,
    QUOTED_END,
    QUOTED_UNBALANCED,
};

/* Takes the next word from `rest` and appends it, unquoted, to `word`. */
MUST_CHECK enum quoted_result quoted_next(struct slice *rest, struct buffer *word);

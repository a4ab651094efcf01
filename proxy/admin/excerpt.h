/* excerpt.h: the start of a command, kept in case it proves slow. The relay does not keep the command itself.
 */
#pragma once

#include "base/buffer.h"

/* As in Redis's SLOWLOG. */
enum {
    EXCERPT_MOST_WORDS = 32,
    EXCERPT_LONGEST_WORD = 128,
    EXCERPT_MOST_PACKED = sizeof(size_t) + EXCERPT_MOST_WORDS * (sizeof(size_t) + EXCERPT_LONGEST_WORD),
};

struct excerpt {
    struct slice words[EXCERPT_MOST_WORDS]; /* borrowed from the packed form or the frame */
    size_t full_sizes[EXCERPT_MOST_WORDS];
    size_t count, full_count;
};

void excerpt_pack(struct args args, struct buffer *packed);
void excerpt_unpack(struct slice packed, struct excerpt *excerpt);
void excerpt_read_frame(struct slice frame, struct excerpt *excerpt);

/* Appends the first `shown` words as an array, followed by "(redacted)" if there are more. */
void excerpt_write(const struct excerpt *excerpt, size_t shown, struct buffer *out);
/* Appends a word of which only `start` was kept, saying how much is missing. */
void excerpt_append_word(struct slice start, size_t full_size, struct buffer *out);

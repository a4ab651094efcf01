/* resp_file.h: reading RESP commands from a file, word by word, so that a value can be skipped unread.
 * This blocks. Each function returns false where the file ends, or holds something else. */
#pragma once

#include "base/slice.h"

#include <stdio.h>
#include <sys/types.h>

/* Takes one byte if it is this one. */
bool resp_file_take(FILE *file, int wanted);
MUST_CHECK bool resp_file_begin_command(FILE *file, off_t *words);
MUST_CHECK bool resp_file_skip_words(FILE *file, off_t count);
/* Frees what `word` held, and makes it a copy followed by a NUL. */
MUST_CHECK bool resp_file_read_word(FILE *file, struct slice *word);

/* disclosure.h: an array reply whose elements name keys, each shown only if the client's user may read them.
 */
#pragma once

#include "verb/verb.h"

enum {
    LONGEST_SHOWN_WORD = 128, /* as in Redis's SLOWLOG */
};

/* Appends a word of which only `start` was kept, saying how much is missing. */
void disclosure_append_word(struct slice start, size_t full_size, struct buffer *out);

struct disclosure *disclosure_begin(struct request *request, size_t most_elements);

/* Takes two encoded elements: `whole` for a user who may read all of `keys` in `db`, and for any other
 * `censored`, or nothing if that is NULL. Without keys, only a user who may read every key gets it whole. */
void disclosure_add(struct disclosure *disclosure, int db, struct args keys, struct buffer *whole,
                    struct buffer *censored);
/* Whether further elements could not be part of the reply anyway. */
bool disclosure_is_full(const struct disclosure *disclosure);

/* Finishes the request once Redis has answered for every element. */
void disclosure_end(struct disclosure *disclosure);

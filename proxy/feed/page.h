/* page.h: collecting the next changes for one reader. */
#pragma once

#include "feed/streams.h"
#include "verb/verb.h"

#define STALE_CURSOR                                                                                         \
    "STALECURSOR changes since this cursor may be lost; take a new one with $ and scan the keys"

struct cursor {
    int64_t nonce;
    struct place *places; /* one in each stream */
    size_t count;
};

/* `changes` holds `count` elements of the reply to LCN CHANGES, unless there is an `error`. */
typedef void (*page_done)(void *context, struct buffer *changes, size_t count, const char *error);

/* Collects, oldest first, the changes after the cursor that the request's MATCH covers and its client may
 * read, and moves the cursor past them. It stops at `most` or a size limit, and finds none only at the end of
 * every stream. Borrows the cursor until `done` runs, which is never before this returns. */
void page_collect(struct request *request, size_t most, struct cursor *cursor, page_done done, void *context);

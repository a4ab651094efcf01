/* page.h: collecting the next keys of the change feed for one reader. */
#pragma once

#include "feed/cursor.h"
#include "pass/batch.h"
#include "pass/options.h"

#define STALE_CURSOR                                                                                         \
    "STALECURSOR changes since this cursor may be lost; take a new one with $ and scan the keys"

/* `error` is NULL, or the message to reply with. */
typedef void (*page_done)(void *context, const char *error);

/* Adds to `keys`, oldest first, those after the cursor that the options cover and the client may read, and
 * moves the cursor past them. It stops at the options' count or a size limit, so that `keys` stays empty only
 * if the end of every stream was reached. Borrows everything until `done` runs, never before this returns. */
void page_collect(const struct request *request, const struct options *options, struct cursor *cursor,
                  struct batch *keys, page_done done, void *context);

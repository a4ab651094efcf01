/* archive.h: the sweep archive, a file of RESTORE commands. The disk is used from a thread, never the loop.
 */
#pragma once

#include "base/buffer.h"

void archive_start(void);

/* `expires_at_ms` is as PEXPIRETIME gives it. All records of one buffer must be of one database. */
void archive_encode(struct buffer *records, int db, struct slice key, int64_t expires_at_ms,
                    struct slice dump);

/* Takes the records. `done` runs later, with NULL once they are synced, or with an error to reply with. */
void archive_append(struct buffer *records, void (*done)(void *context, const char *error), void *context);

/* archive.h: the sweep archive, a file of RESTORE commands. A thread uses the disk, never the loop. */
#pragma once

#include "base/buffer.h"

/* Also cuts off an end that a crash has torn. */
void archive_start(void);

/* No more than Redis takes in one argument: at a larger one, a restore would break off. */
int64_t archive_max_key_size(void);

/* `expires_at_ms` is as PEXPIRETIME gives it. All records of one buffer must be of one database. */
void archive_encode(struct buffer *records, int db, struct slice key, int64_t expires_at_ms,
                    struct slice dump);

/* Takes the records. `done` runs later, with NULL once they are synced, or with an error to reply with. */
void archive_append(struct buffer *records, void (*done)(void *context, const char *error), void *context);

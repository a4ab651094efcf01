/* archive.h: the sweep archive, a file of commands that `redis-cli --pipe` can replay.
 *
 * The keys that are about to be deleted together are appended as one batch:
 *
 *     SELECT db
 *     PING "lcnproxy pass ID at MS"        changes nothing in Redis, and is absent from older archives
 *     RESTORE key expiry value ABSTTL      for each key */
#pragma once

#include "base/buffer.h"

#define ARCHIVE_LABEL_START "lcnproxy pass "

/* Cuts off an end that a crash has torn. */
void archive_start(void);

/* No more than Redis takes in one argument: at a larger one, a restore would break off. */
int64_t archive_max_key_size(void);

void archive_encode_start(struct buffer *batch, int db, const char *pass, int64_t now_ms);
/* `expires_at_ms` is as PEXPIRETIME gives it. */
void archive_encode_key(struct buffer *batch, struct slice key, int64_t expires_at_ms, struct slice dump);

/* Takes the batch. `done` runs later, with NULL once it is synced, or with an error to reply with. */
void archive_append(struct buffer *batch, void (*done)(void *context, const char *error), void *context);

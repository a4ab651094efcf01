/* stale.h: the calls that apply the verdict to a batch, and what they answer. stale.lua shares the constants.
 */
#pragma once

#include "pass/batch.h"

/* How much examine.lua says about each stale key. */
enum stale_detail {
    DETAIL_ROW,         /* only STALE_ROW */
    DETAIL_DESCRIPTION, /* the fields before STALE_FINGERPRINT */
    DETAIL_DUMP,        /* all. Dumping resets the key's idle clock */
};

enum stale_reply_field {
    REPLY_NOW_MS,
    REPLY_ROWS_DONE, /* 0 for all that were sent */
    REPLY_MOVING,    /* this and the next three count keys that stay */
    REPLY_QUEUES,
    REPLY_PINNED,
    REPLY_TOO_LARGE,
    REPLY_STRIDE, /* how many fields each key has */
    REPLY_KEYS,   /* their fields, one key after another */
};

enum stale_key_field {
    STALE_ROW,
    STALE_BYTES, /* the last that delete.lua gives */
    STALE_TYPE,
    STALE_LCN,        /* 0 without a stamp */
    STALE_WRITTEN_MS, /* -1 without a stamp */
    STALE_FINGERPRINT,
    STALE_EXPIRY,
    STALE_VALUE,
};

/* Each takes the first rows of a batch that verdict_prepare has seen, and stops at `most` stale keys. None is
 * stale if the database's counter is under `least_counter`. The caller adds where the call goes. */
struct control_call stale_examine(const struct batch *keys, int64_t least_counter, int64_t most,
                                  enum stale_detail detail);
/* If the rows have details, those are fingerprints, and a key that no longer has its own stays. */
struct control_call stale_delete(const struct batch *keys, int64_t least_counter, int64_t most,
                                 struct node *node, int db);

size_t stale_count(const redisReply *reply);
const redisReply *stale_field(const redisReply *reply, size_t key, enum stale_key_field field);
struct row *stale_row(const redisReply *reply, size_t key, const struct batch *keys);
/* Removes the rows that the call has dealt with. */
void stale_drop_done(const redisReply *reply, struct batch *keys);

/* filter.h: asking Redis one question about each key of a batch, and removing the keys that fail it. */
#pragma once

#include "pass/batch.h"
#include "verb/verb.h"

enum key_right {
    RIGHT_TO_READ,
    RIGHT_TO_WRITE,
};

/* May run before the filter's function returns. `refusal` is NULL, or the first NOPERM that removed a key;
 * `error` is NULL, or why a question went unanswered. */
typedef void (*filter_done)(void *context, const char *refusal, const char *error);

void filter_by_right(struct batch *batch, const struct request *request, enum key_right right,
                     filter_done done, void *context);

/* For a Cluster, where a key and its stamp may be on different nodes while their slot moves. */
void filter_by_presence(struct batch *batch, int db, filter_done done, void *context);

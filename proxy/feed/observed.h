/* observed.h: the queue of keys that the observer was told of. They are taken in rounds: find the databases
 * that each key is in, stamp it there, and record it in the change feed. A key that fails is queued again. */
#pragma once

#include "base/slice.h"

typedef void (*observed_done)(void *context, const char *error);

/* False if the queue is full. */
MUST_CHECK bool observed_add(struct slice key);
/* Calls back when the keys queued so far are stamped, which may be before this returns, or a round fails. */
void observed_flush(observed_done done, void *context);

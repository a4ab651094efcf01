/* describe.h: looking up the number of each key that a reader is told of, and whether it exists. */
#pragma once

#include "pass/batch.h"

/* `changes` is the array that LCN CHANGES replies with, unless there is an `error`. */
typedef void (*describe_done)(void *context, struct buffer *changes, const char *error);

/* Borrows the keys until `done` runs, which may be before this returns. */
void describe_keys(const struct batch *keys, int db, describe_done done, void *context);

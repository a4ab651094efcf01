/* copying.h: sending keys to copy.lua in the way that disturbs Redis least. */
#pragma once

#include "pass/walk.h"

/* Asks, on the probe connection, what the node allows. Call it ahead of a walk's first listing. */
void copying_prepare(struct node *node);
/* Sends the first of the step's keys, of which the script takes at most `most`. `dumps` and `describes` say
 * what for. The reader must pass the reply to copying_remember before it changes the step's keys. */
void copying_send(struct walk *walk, int64_t most, bool dumps, bool describes, walk_reader reader);
/* Takes note of the keys that were found too large, so that later passes need not measure them again. */
void copying_remember(const struct walk *walk, const redisReply *rows_and_estimates);

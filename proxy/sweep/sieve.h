/* sieve.h: listing only those keys whose stamps may be old enough.
 *
 * Looking up a packed stamp costs Redis five times as much as listing its key, and most keys are not stale.
 * Reading a whole bucket costs little. So a sweep of many keys first goes through the stamps and marks the
 * fingerprints of the old ones, and then judges only the keys that have a mark. A stamp only gets younger, so
 * a key without a mark stays. Where the stamps could not be read whole, every key is judged. */
#pragma once

#include "pass/walk.h"

/* For a walk that will take only stamped keys within these limits. NULL if it has too few to gain. */
struct sieve *sieve_new(const struct walk *walk, const struct limits *limits);
void sieve_free(struct sieve *sieve);

/* Takes the walk's step to read more stamps, unless all have been read. */
bool sieve_reads_on(struct sieve *sieve, struct walk *walk, walk_reader reader);
/* For that reader. Ends the step. */
void sieve_take_stamps(struct sieve *sieve, struct walk *walk, const redisReply *reply);

/* Whether it can leave out any keys that are outside these limits, which rules and holds may have changed. */
bool sieve_serves(const struct sieve *sieve, const struct limits *limits);
void sieve_sift(const struct sieve *sieve, struct batch *keys);

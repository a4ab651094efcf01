/* idle_clock.h: how far each master's record of when its keys were last used can be believed.
 *
 * A promoted replica knows nothing of the reads on its old master, a restarted server nothing of those since
 * its last save, and under an LFU or LRM policy reads are not timed at all. So whenever INFO shows another
 * server or policy behind a node, none of its idle times is believed, until holds.h has compared it with what
 * is stored in Redis and says since when its clock has been right. */
#pragma once

#include "resp/writer.h"
#include "upstream/node.h"

#define IDLE_CLOCK_MISSING "needs idle times, which Redis does not keep under an LFU or LRM maxmemory-policy"

/* Whether the eviction policy of every master lets it keep the time of each key's last use. */
bool idle_clock_runs(void);
/* The longest idle time that can be believed on this master, or with NULL on all of them. */
int64_t idle_clock_believed_ms(const struct node *node);

/* Takes a master's INFO, with at least the sections that idle_clock_question asks for. */
void idle_clock_observe(const struct node *node, struct slice info);
struct words idle_clock_question(void);

/* For holds.c */

/* Adds the word that holds.lua reads for this master. False, and adds nothing, if it was never observed. */
bool idle_clock_describe(const struct node *node, struct words *words);
/* Rises whenever any master turns out to be another server, so that an answer about the old one is not used.
 */
uint64_t idle_clock_epoch(void);
/* Says for how long the master's clock has been right: INT64_MAX if always. */
void idle_clock_believe(const struct node *node, int64_t right_for_ms);

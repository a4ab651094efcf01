/* pins.h: keeping sweeps away from the keys of a blocked write.
 *
 * BLMOVE may wait for hours and then write at once, long after its stamp. So its keys are pinned in Redis,
 * by the script that stamps them, and no sweep deletes a pinned key. All of this proxy's waiters on a key
 * share one pin, which is renewed while any of them waits and lapses soon after a kill. Each renewal also
 * brings the key's stamp up to date, in case the write lands just as the proxy is killed. */
#pragma once

#include "resp/writer.h"

/* The pins of one request. */
struct pin_set;

/* Adds the keys to `set`, which may be NULL, and appends to `words` what pinned_keys.lua needs to store each.
 */
MUST_CHECK struct pin_set *pins_take(struct pin_set *set, int db, int slot, struct args keys,
                                     struct words *words);
/* Frees the set. Unless `stamped`, its keys may have been written since their stamps, which are then renewed.
 */
void pins_release(struct pin_set *set, bool stamped);
/* Stores all pins again now, as after a flush. */
void pins_renew_now(void);

/* sweep.h: one step of a sweep, by LCN SWEEP or by the rules.
 *
 *     look -> drop the stamps of keys that are gone -> apply the rules -+-> delete
 *                                                                       +-> dump -> archive -> delete
 *
 * Only the script that deletes decides: it keeps any key whose stamp is no longer the one that was judged. */
#pragma once

#include "lifecycle/walk.h"

void sweep_step(struct walk *walk);

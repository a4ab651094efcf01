/* reap.h: the only way by which the proxy deletes a client's key.
 *
 *     apply the rules -+-> delete
 *                      +-> dump -> archive -> delete    with sweep-archive
 *                      +-> count                        in a dry run
 *
 * The script that deletes has the last word: it keeps any key whose stamp is no longer the one that was
 * judged, and any archived key that is no longer as it was dumped. */
#pragma once

#include "lifecycle/pass/walk.h"

/* Deals with all of the step's keys, whose details must be their stamps, and ends the step. */
void reap_keys(struct walk *walk);

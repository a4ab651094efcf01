/* reap.h: the only way by which the proxy deletes a client's key.
 *
 *     apply the rules -+-> delete
 *                      +-> dump -> archive -> delete    with sweep-archive
 *                      +-> count                        in a dry run
 *
 * The script that deletes has the last word: it judges each stamp as it is at that instant, and keeps an
 * archived key that is no longer as it was dumped. */
#pragma once

#include "lifecycle/pass/walk.h"

/* Deals with all of the step's keys, and ends the step. */
void reap_keys(struct walk *walk);

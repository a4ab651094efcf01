/* rehearse.h: finding out which keys would go, without writing or changing an idle time.
 *
 *     list keys -> their names (verdict.h) -> their stamps and idle times -> job queues -> replicas
 *
 * A dry run, LCN PLAN and LCN SCAN do no more than this, and a real sweep does it before it deletes. */
#pragma once

#include "sweep/verdict.h"

/* Judges step.keys, and goes on with the proposal's `rehearsed`. step.keys then has the keys that would go,
 * with their type, number and, if the proposal rehearses, bytes. step.carried has the others, each with the
 * reason in `kept`. The walk ends instead if the counter has fallen since its snapshot. */
void rehearse(struct walk *walk);
/* The same for the next keys of the database. It may leave out keys whose stamps are too young for any rule.
 */
void rehearse_next_keys(struct walk *walk);

/* For LCN SCAN, which has a cursor of its own: the call that lists keys for rehearse_next_keys. It returns
 * the next cursor, the keys, and perhaps how many it looked at. */
struct control_call rehearse_listing_call(const struct walk *walk, int64_t cursor, int64_t count);

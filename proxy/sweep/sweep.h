/* sweep.h: the steps of a sweep, by LCN SWEEP or by the rules.
 *
 *     scan some stamps -> drop those whose keys are gone -> reap the keys that were found (reap.h)
 *     list some keys   -> reap them                         where keys without a stamp may go too
 *
 * Only the background pass drops stamps. If it has to list the keys, it first goes through the stamps for
 * that purpose alone. */
#pragma once

#include "sweep/reap.h"

void sweep_step(struct walk *walk);
void sweep_describe(const struct pass *pass, struct buffer *line);
void sweep_release(struct pass *pass);

/* What every kind of sweep has in its struct pass_kind, besides a step that ends in sweep_step and a release
 * that ends in sweep_release. */
#define SWEEP_KIND .is_sweep = true, .state_size = sizeof(struct reaping), .describe = sweep_describe
#define DELETING_SWEEP SWEEP_KIND, .outcome = "deleted"
#define DRY_SWEEP SWEEP_KIND, .outcome = "to delete", .only_looks = true

/* lifecycle.h: the LCN verb and the background sweeper, as the rest of the program sees them.
 *
 * Each folder uses only those below it here:
 *
 *     commands/   the subcommands of LCN
 *     report/     what LCN REPORT adds up and prints
 *     sweeper/    deleting: the verdict on a key, a sweep's steps and limits, the background pass
 *     changes/    LCN CHANGES, and observing the changes that no command shows
 *     clearing/   removing the stamps of keys that are gone
 *     purge/      --purge
 *     pass/       going through whole databases in small, paced steps
 *     access/     what a user must be allowed
 *     inspect/    reading stamps, idle times and holds, and comparing keys with conditions
 *     records/    the files that account for deleted keys: the archive and the sweep log
 */
#pragma once

#include "base/metrics.h"
#include "pass/stats.h"
#include "resp/writer.h"

void lifecycle_start(void);
/* Starts no further step, for shutdown. */
void lifecycle_stop(void);
/* Whether the steps that were under way have been answered, and the sweep log and archive are in order. */
bool lifecycle_is_stopped(void);
void lifecycle_list_metrics(const struct metrics_report *report);

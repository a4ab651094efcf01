/* metrics.c: the statistics of sweeping. */
#include "lifecycle/lifecycle.h"

#include "sweep/holds.h"
#include "sweep/sweep.h"

void lifecycle_list_metrics(const struct metrics_report *report)
{
    const struct sweeper_stats *sweeper = &sweeper_stats;
    sweep_list_metrics(report);
    COUNTER("keys_restored", sweeper->keys_restored, "Keys that LCN RESTORE brought back.");
    GAUGE("sweep_holds", holds_count(), "Holds that keep a rule from deleting; LCN STATUS says why.");
    COUNTER("sweep_log_failures", sweeper->log_failures,
            "Keys kept because the sweep log could not be written.");
    COUNTER("keys_archived", sweeper->keys_archived, "Keys written to the archive.");
    COUNTER("archive_failures", sweeper->archive_failures,
            "Keys kept because the archive could not be written.");
    COUNTER("archive_too_large", sweeper->archive_too_large,
            "Keys kept because they were too large to archive.");
}

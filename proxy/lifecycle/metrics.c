/* metrics.c: the statistics of sweeping. */
#include "lifecycle/lifecycle.h"

#include "archive/archive.h"
#include "sweep/holds.h"
#include "sweep/sweep.h"

void lifecycle_list_metrics(const struct metrics_report *report)
{
    sweep_list_metrics(report);
    GAUGE("sweep_holds", holds_count(), "Holds that keep a rule from deleting; LCN STATUS says why.");
    archive_list_metrics(report);
}

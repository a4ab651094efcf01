/* metrics.c: the statistics of tasks. */
#include "tasks/tasks.h"

#include "tasks/upkeep.h"

void timeouts_list_metrics(const struct metrics_report *report, const struct task_counts *counts)
{
    const struct timeout_stats *done = &timeout_stats;
    if (counts) {
        GAUGE("timeouts_pending", counts->pending,
              "Tasks in Redis that wait for their deadline or dispatch.");
        GAUGE("timeouts_overdue", counts->overdue, "Pending tasks whose deadline has passed.");
        GAUGE("timeouts_unacknowledged", counts->unacknowledged, "Tasks delivered and not yet acknowledged.");
        GAUGE("timeouts_dead", counts->dead, "Tasks in Redis that were given up on.");
    }
    COUNTER("timeouts_scheduled", done->scheduled, "Tasks set.");
    COUNTER("timeouts_captured", done->captured, "Pushes held by timeout-capture.");
    COUNTER("timeouts_cancelled", done->cancelled, "Tasks cancelled.");
    COUNTER("timeouts_dispatched", done->dispatched, "Deliveries to a queue.");
    COUNTER("timeouts_redelivered", done->redelivered, "Deliveries that were retries.");
    COUNTER("timeouts_acknowledged", done->acknowledged, "Tasks acknowledged.");
    COUNTER("timeouts_died", done->died, "Tasks that this proxy marked dead.");
    COUNTER("timeouts_extended", done->extended, "Deliveries for which a worker asked more time.");
    COUNTER("timeouts_nacked", done->nacked, "Deliveries that a worker gave back with NACK.");
    COUNTER("timeouts_failed", done->failed, "Firings that a worker ended with FAIL.");
    COUNTER("timeouts_failed_ticks", done->failed_ticks, "Firings of repeating tasks that were given up on.");
    COUNTER("timeouts_postponed_ticks", done->postponed_ticks,
            "Times that a tick waited for memory in Redis.");
    COUNTER("timeouts_ttls_removed", done->ttls_removed, "TTLs taken off the keys that hold tasks.");
    GAUGE("timeouts_partition_fill_ratio", upkeep_partition_fill(),
          "In a Cluster, the largest key of tasks as a share of what MIGRATE can move.");
    COUNTER("dispatch_failures", done->dispatch_failures,
            "Polls for tasks and dispatch scripts that failed.");
    HISTOGRAM("timeouts_lateness", &done->lateness, "From a task's deadline to its delivery.");
}

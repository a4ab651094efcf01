/* tasks.c: starting and stopping, and the statistics. */
#include "tasks/tasks.h"

#include "tasks/commands.h"
#include "tasks/dispatcher.h"

#include <stddef.h>
#include <stdlib.h>

enum {
    MOST_LABELLED_QUEUES = 100,
    LONGEST_LABEL = 128,
};

void timeouts_start(void)
{
    schedule_start();
    commands_start();
    pop_start();
    search_start();
    list_start();
    queues_start();
    capture_start();
    dispatcher_start();
    poll_start();
}

void timeouts_stop(void)
{
    dispatcher_stop();
}

/* A name that is cut or escaped gets a hash, so that no two queues have one label. */
static void write_label(const struct queue_row *queue, struct buffer *label)
{
    struct slice name = queue->name;
    buffer_append_printable(label,
                            (struct slice){name.data, name.size < LONGEST_LABEL ? name.size : LONGEST_LABEL});
    if (!slice_equal(buffer_slice(label), name))
        buffer_printf(label, "#%08x", queue->hh.hashv);
}

static void list_queue_metrics(const struct metrics_report *report, const struct queue_row *queues)
{
    static const struct {
        const char *name, *help;
        size_t field;
        double scale;
    } gauges[] = {
#define BY_QUEUE(name, field, scale, help) {name, help, offsetof(struct queue_row, field), scale}
        BY_QUEUE("timeouts_queue_scheduled", scheduled, 1, "A queue's tasks that are pending."),
        BY_QUEUE("timeouts_queue_waiting", waiting, 1, "Elements in a queue that no worker has taken."),
        BY_QUEUE("timeouts_queue_running", running, 1, "A queue's tasks that a worker has."),
        BY_QUEUE("timeouts_queue_retrying", retrying, 1, "A queue's tasks that back off after a failure."),
        BY_QUEUE("timeouts_queue_dead", dead, 1, "A queue's tasks that were given up on."),
        BY_QUEUE("timeouts_queue_oldest_waiting_seconds", oldest_waiting_ms, 0.001,
                 "How long the next element of a queue has waited."),
        BY_QUEUE("timeouts_queue_paused", paused, 1, "1 if a queue is paused."),
#undef BY_QUEUE
    };
    for (size_t i = 0; i < COUNT_OF(gauges); i++) {
        size_t index = 0;
        for (const struct queue_row *queue = queues; queue && index < MOST_LABELLED_QUEUES;
             queue = queue->hh.next) {
            struct buffer label = {0};
            write_label(queue, &label);
            int64_t value = *(const int64_t *)(const void *)((const char *)queue + gauges[i].field);
            METRIC(METRIC_GAUGE, gauges[i].name, gauges[i].help, (double)value * gauges[i].scale,
                   .label = "queue", .label_value = buffer_slice(&label), .index = index++, .db = &queue->db);
            buffer_free(&label);
        }
    }
}

static void list_counts(const struct metrics_report *report, const struct task_counts *counts)
{
    GAUGE("timeouts_pending", counts->pending, "Tasks in Redis that wait for their deadline or dispatch.");
    GAUGE("timeouts_overdue", counts->overdue, "Pending tasks whose deadline has passed.");
    GAUGE("timeouts_unacknowledged", counts->unacknowledged, "Tasks delivered and not yet acknowledged.");
    GAUGE("timeouts_dead", counts->dead, "Tasks in Redis that were given up on.");
    list_queue_metrics(report, counts->queues);
}

void timeouts_list_metrics(const struct metrics_report *report, const struct task_counts *counts)
{
    const struct timeout_stats *done = &timeout_stats;
    if (counts)
        list_counts(report, counts);
    COUNTER("timeouts_scheduled", done->scheduled, "Tasks set.");
    COUNTER("timeouts_captured", done->captured, "Pushes held by timeout-capture.");
    COUNTER("timeouts_cancelled", done->cancelled, "Tasks cancelled.");
    COUNTER("timeouts_dispatched", done->dispatched, "Deliveries to a queue.");
    COUNTER("timeouts_redelivered", done->redelivered, "Deliveries that were retries.");
    COUNTER("timeouts_popped", done->popped, "Elements that TIMEOUT POP gave to workers.");
    COUNTER("timeouts_dropped", done->dropped, "Stale copies that TIMEOUT POP dropped.");
    COUNTER("timeouts_acknowledged", done->acknowledged, "Tasks acknowledged.");
    COUNTER("timeouts_died", done->died, "Tasks that this proxy marked dead.");
    COUNTER("timeouts_extended", done->extended, "Deliveries for which a worker asked more time.");
    COUNTER("timeouts_nacked", done->nacked, "Deliveries that a worker gave back with NACK.");
    COUNTER("timeouts_failed", done->failed, "Firings that a worker ended with FAIL.");
    COUNTER("timeouts_failed_ticks", done->failed_ticks, "Firings of repeating tasks that failed.");
    COUNTER("timeouts_postponed_ticks", done->postponed_ticks,
            "Times that a tick waited for memory in Redis.");
    COUNTER("timeouts_ttls_removed", done->ttls_removed, "TTLs taken off the keys that hold tasks.");
    COUNTER("timeouts_flushed", done->flushed, "Tasks that clients removed with FLUSHDB or FLUSHALL.");
    COUNTER("timeouts_swapped", done->swapped, "Tasks that clients moved with SWAPDB.");
    GAUGE("timeouts_partition_fill_ratio", poll_partition_fill(),
          "In a Cluster, the largest key of tasks as a share of what MIGRATE can move.");
    COUNTER("dispatch_failures", done->dispatch_failures,
            "Polls for tasks and dispatch scripts that failed.");
    HISTOGRAM("timeouts_lateness", &done->lateness, "From a task's deadline to its delivery.");
}

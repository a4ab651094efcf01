/* tasks.h: the TIMEOUT verb and the dispatcher. Start here.
 *
 * A task is an id, a deadline and a queue. All of it is in Redis: a hash holds each task's record, and a
 * sorted set for each state (pending, delivered, dead) holds the ids by when they next need attention. Every
 * change is one Lua script that reads Redis's clock, so any number of proxies can work on the same tasks, and
 * none holds anything that a kill -9 could lose.
 *
 *   TIMEOUT SET   schedule.c -> operation.c -> actions.lua   stores the task, and says when it is due
 *   the wait      dispatcher.c sleeps until then; poll.c wakes it for the tasks that other proxies set
 *   the deadline  dispatch.lua claims what is due (claim.lua), pushes a copy to the queue (push.lua), and
 *                 records that (settle.lua). In a Cluster the queue is in another slot, so these are three
 *                 scripts, and a numbered ticket keeps a push from being repeated
 *   a worker      takes the copy with TIMEOUT POP (pop.c), which starts its time at once; or with BRPOP,
 *                 which the dispatcher notices by polling the list (queue_poll.lua)
 *   TIMEOUT ACK   commands.c -> operation.c -> actions.lua   ends the task, or else it is delivered again
 *
 * store.h says where tasks are kept, store.lua what a record holds, and life.lua how it changes. search.c,
 * list.c and queues.c find and count tasks, and calendar.c reads CRON.
 *
 * Words:
 *
 *   firing      a task coming due at one deadline, with all its attempts
 *   tick        a deadline of a task that repeats, by EVERY or CRON
 *   copy        what one attempt put in the queue; RETRY gives a firing many
 *   target      a queue and the command that pushes to it
 *   partition   the tasks that one script can reach: a database, or one of 64 slots of a Cluster
 *   delivery    taking due tasks to one target
 */
#pragma once

#include "base/metrics.h"
#include "upstream/node.h"

void timeouts_start(void);
/* Starts no further dispatch, for shutdown. */
void timeouts_stop(void);

/* Periodic: notices a master that has restarted, changed its role or stepped its clock. */
void timeouts_review_master(struct node *node);
/* Periodic: declares dispatching healthy again once nothing has failed for a while. */
void timeouts_review_health(void);
/* Periodic: asks each master about one of its partitions, in case a change went unreported. */
void timeouts_revisit(void);

/* The tasks in Redis, over all databases. */
struct task_counts {
    int64_t pending;
    int64_t overdue; /* of those pending */
    int64_t unacknowledged;
    int64_t dead;
    struct queue_row *queues; /* if they were asked for */
};

typedef void (*task_counts_done)(void *context, const struct task_counts *counts);

/* Calls `done` once, perhaps before returning; with NULL if Redis is down or takes over a second, since
 * statistics matter most in an outage. */
void task_counts_read(bool by_queue, task_counts_done done, void *context);
/* `counts` may be NULL. */
void timeouts_list_metrics(const struct metrics_report *report, const struct task_counts *counts);

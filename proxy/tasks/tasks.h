/* timeouts.h: the TIMEOUT verb and the dispatcher, as the rest of the program sees them.
 *
 * Each part uses only those above it, and has its Lua beside the C that calls it.
 *
 *   calendar/  cron expressions and time zones
 *   store/     where tasks are kept in Redis, in what form, and the steps of their life
 *   syntax.h   reading a subcommand's options
 *   rights.h   whose tasks a client may touch
 *   inspect/   reading them: LIST, SCAN, COUNT, TICKS, and the counts for the statistics
 *   dispatch/  moving due tasks to their queues, and timing retries
 *   actions/   commands on tasks named by id, CANCELALL, REQUEUEALL and a captured LPUSH
 *
 * A task's way:
 *
 *   TIMEOUT SET -> schedule -> operation -> batch -> actions.lua     stores it, and says when it is due
 *   that news, or the task poll -> dispatcher -> dispatch.lua        claim, poll the queue, push, settle
 *   in a Cluster:          dispatcher -> cluster_lease.lua -> cluster_push.lua -> cluster_settle.lua
 *
 * Words:
 *
 *   firing      a task coming due at one deadline, with all its attempts
 *   tick        a deadline of a task that repeats, by EVERY or CRON
 *   copy        what one attempt put in the queue; RETRY gives a firing many
 *   target      a queue and the command that pushes to it
 *   partition   the tasks that one script can reach: a database, or one of 64 slots of a Cluster
 *   delivery    taking due tasks to one target
 *   queue poll  reading a queue to see which copies have left it
 *   task lease  in a Cluster, the second for which a task counts as on its way to its queue
 */
#pragma once

#include "base/metrics.h"
#include "tasks/counts.h"
#include "tasks/stats.h"

void timeouts_start(void);
/* Starts no further dispatch, for shutdown. */
void timeouts_stop(void);
/* `counts` is NULL if Redis could not be asked in time. */
void timeouts_list_metrics(const struct metrics_report *report, const struct task_counts *counts);

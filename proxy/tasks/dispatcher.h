/* dispatcher.h: moves due tasks to their queues.
 *
 * The dispatcher keeps, for each partition, the time at which it is next due, and one timer for the earliest.
 * Then it makes a claim: a script that takes some of the due tasks and says when to come again. On one server
 * that script also pushes them and records the result. In a Cluster it returns a delivery for each queue,
 * which the dispatcher carries to the queue's slot and back.
 *
 * The proxy's clock only says when to ask. Whether a task is due is decided in Redis, so any number of
 * proxies may ask at once, and all that a proxy remembers between claims can be lost without harm. */
#pragma once

#include "tasks/store.h"

void dispatcher_start(void);
void dispatcher_stop(void);

/* Says that the partition has work after this long. Being wrong costs one call that finds nothing. */
void dispatcher_expect(struct partition *partition, int64_t delay_us);
/* Takes what `news` in life.lua returns: when there is work, and what has failed. */
void dispatcher_take_news(struct partition *partition, const redisReply *news);

/* Counts a call for tasks that has failed, and tells base/health.h. `doing` is like "dispatching tasks". */
void dispatch_note_failure(const char *doing, struct slice error);
/* Notes the reply if it is an error, and returns whether it is. */
bool dispatch_failed(const char *doing, const redisReply *reply);

/* poll.c tells the dispatcher of the tasks that other proxies set, and shares its timer. */
void poll_start(void);
/* Has the timer ring, and so poll_run_due called, by this time of clock_now_us. */
void dispatcher_ring_by(int64_t time_us);
void poll_run_due(void);
/* In a Cluster, the size of the largest partition as a share of what MIGRATE can move. */
double poll_partition_fill(void);

/* schedule.h: what a task is set with, whether by TIMEOUT SET, TIMEOUT RESTORE or a captured LPUSH. */
#pragma once

#include "tasks/operation.h"
#include "tasks/syntax.h"
#include "tasks/target.h"

enum {
    MOST_ATTEMPTS = 1000000,
};

/* What is not set is 0, or has NULL data. */
struct schedule {
    struct slice id;
    struct deadline deadline;
    struct slice queue;
    enum target_kind target_kind;
    struct slice payload;
    bool raw;
    bool only_if_new;
    bool only_if_present;

    int64_t every_ms;
    struct slice cron, zone;
    int64_t clock_guess_ms; /* the deadline is the first tick of `cron` after this */
    bool no_overlap;

    int64_t retry_ms;
    double backoff;
    int64_t attempts;
    int64_t max_delay_ms;
    double jitter;
};

/* Reads the words of a TIMEOUT SET, and borrows from them. On failure `error` says why. */
MUST_CHECK bool schedule_parse(struct args args, struct schedule *schedule, struct buffer *error);
/* Whether the task is within the limits and can be delivered as asked. */
MUST_CHECK bool schedule_check(const struct schedule *schedule, struct buffer *error);
/* Adds the task as a row, and returns the row's values. All of an operation's tasks have the same queue. */
struct buffer *schedule_add(const struct schedule *schedule, struct operation *operation);

/* In a Cluster, tells the sweeper of the operation's queue, which the task's own script cannot reach. */
void schedule_reserve_queue(const struct operation *operation);

/* The `run` and `reply` of an operation that sets one task. */
void schedule_run(struct operation *operation);
void schedule_reply(struct request *request, int64_t set);

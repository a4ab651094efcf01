/* schedule.h: what a task is set with, whether by TIMEOUT SET or by a captured LPUSH. */
#pragma once

#include "timeouts/actions/operation.h"

/* The last millisecond of the year 9999. */
#define LATEST_DEADLINE_MS INT64_C(253402300799999)

struct schedule {
    struct slice id;
    int64_t time_ms; /* a delay, or if `absolute` a Unix time */
    bool absolute;
    struct slice queue;
    bool stream;
    struct slice payload; /* NULL data if there is none */
    bool raw;
    bool only_if_new;
    bool only_if_present;
    int64_t every_ms;
    int64_t retry_ms;
    double backoff;
    int64_t attempts;
};

/* Reads the words of a TIMEOUT SET, and borrows from them. On failure `error` says why. */
MUST_CHECK bool schedule_parse(struct args args, struct schedule *schedule, struct buffer *error);
/* Whether the task is within the limits and can be delivered as asked. */
MUST_CHECK bool schedule_check(const struct schedule *schedule, struct buffer *error);
/* Adds the task as a row. All of an operation's tasks have the same queue. */
void schedule_add(const struct schedule *schedule, struct operation *operation);

/* In a Cluster, tells the sweeper of the operation's queue, which the task's own script cannot reach. */
void schedule_reserve_queue(const struct operation *operation);

/* counts.h: how many tasks Redis holds, over all databases. */
#pragma once

#include <stdint.h>

struct task_counts {
    int64_t pending;
    int64_t overdue; /* of those pending */
    int64_t unacknowledged;
    int64_t dead;
};

/* Counts the tasks and calls `done` once, never before returning; with NULL if Redis did not answer. */
void task_counts_read(void (*done)(void *context, const struct task_counts *counts), void *context);

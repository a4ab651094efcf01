/* queues.h: recognising job queues by their keys' names. Nobody touches a job that is delayed, retried later
 * or waiting for a worker, so it looks unused, and a rule that covers it would delete it. */
#pragma once

#include "base/buffer.h"
#include "base/family.h"

enum {
    QUEUES_MOST_CANDIDATES = 256,
    QUEUES_MOST_GLOBS = 8,
};

#define QUEUES_WARNING                                                                                       \
    "A parked job, one that is delayed or waits for a worker, looks unused, and a rule would delete it."

struct queue_system {
    const char *name;
    const char *globs[QUEUES_MOST_GLOBS]; /* that protect it, each after the prefix; NULL ends them */
};

/* The keys of one system under one prefix. */
struct job_queue {
    const struct queue_system *system;
    struct family prefix; /* a glob too, and often empty */
    uint32_t signs_seen;
    int points;
};

/* Zeroed, it is empty. */
struct job_queues {
    struct job_queue at[QUEUES_MOST_CANDIDATES];
    size_t count;
};

/* Takes note of one key, by its family. */
void queues_note(struct job_queues *queues, const struct family *family);
/* Drops the candidates for which there were too few signs. */
void queues_settle(struct job_queues *queues);
/* Takes the queue at `first` and those of the same system after it, and returns the index of the next.
 * Appends, one a line, the globs that they need a `never` rule for and do not have one. */
size_t queues_list_exposed(const struct job_queues *queues, size_t first, int db, struct buffer *out);
/* Whether the family's keys belong to one of the queues. */
bool queues_hold(const struct job_queues *queues, const struct family *family);

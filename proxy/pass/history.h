/* history.h: the passes of all proxies, running and recent, and stopping them from any proxy. */
#pragma once

#include "pass/walk.h"

/* What is known of one pass. */
struct pass_record {
    struct slice id;
    const char *state; /* running, done, stopped, failed, or lost if its proxy no longer reports on it */
    bool is_running, in_background;
    int64_t started_ms, updated_ms; /* by Redis's clock */
    redisReply *fields;             /* names and values, as write_record in history.c lists them */
};

struct pass_records {
    struct pass_record *at;
    size_t count;
};

/* Newest first, from this proxy's memory and its copy of the shared state. */
struct pass_records history_read(void);
void history_free(struct pass_records *records);
int64_t record_number(const struct pass_record *record, const char *name);
struct slice record_text(const struct pass_record *record, const char *name);

/* `error` is NULL if the passes will delete nothing more. */
typedef void (*history_stopped)(void *context, const char *error);

/* Ends the pass with this id, or if `id` is empty every pass of every proxy. */
void history_stop(struct slice id, history_stopped done, void *context);

/* A process that does not call this lists none of its passes, and no other can stop them. */
void history_start(void);
/* Periodic: reports on the running passes. It sends nothing while there is none. */
void history_tend(void);

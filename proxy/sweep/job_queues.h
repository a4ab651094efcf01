/* job_queues.h: recognising the keys of job queues. Nobody touches a job that is delayed, is retried later or
 * waits for a worker, so it looks unused, and a broad rule would delete it. */
#pragma once

#include "base/buffer.h"
#include "sweep/key_type.h"

struct queue_key {
    struct slice name; /* the caller fills in this and the type */
    enum key_type type;

    const char *system; /* such as "Sidekiq", or NULL if the key belongs to no queue */
    struct slice word;  /* the part of the name that makes it a queue's, such as "bull" or "schedule" */
};

/* `error` is NULL if every key now has its answer. It may run before job_queues_recognise returns. */
typedef void (*job_queues_done)(void *context, const char *error);

/* Borrows the keys until `done`. It asks Redis for a queue's other keys by name, so the answer for one key
 * does not depend on which others are given. It writes nothing, and changes the idle time of no key but
 * Celery's bindings. */
void job_queues_recognise(struct queue_key *keys, size_t count, int db, job_queues_done done, void *context);

/* Whether a pattern that matches this key of a queue spells out its word. Only such a one may delete it. */
bool job_queues_is_named_by(const struct queue_key *key, struct slice pattern);
/* Appends a pattern that names this key of a queue, and those that have the same start. */
void job_queues_write_glob(const struct queue_key *key, struct buffer *out);

/* Finding Celery's bindings. Celery keeps a queue in a list of any name, and only a member of some
 * set "_kombu.binding.EXCHANGE" gives it away. Nothing names those sets, so a pass has to look for them. */

#define KOMBU_BINDING "_kombu.binding."

/* The names live until this returns. `error` is NULL, or why there are none. If there are too many to list,
 * `are_all` is false. */
typedef void (*celery_found)(void *context, struct args bindings, bool are_all, const char *error);

/* `found` may run before this returns, with what a recent pass has found. Unless `is_paced`, that runs at
 * full speed. */
void celery_find_bindings(int db, bool is_paced, celery_found found, void *context);

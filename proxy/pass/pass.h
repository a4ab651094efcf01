/* pass.h: a job that goes through whole databases in small steps: a sweep, a report, an adoption, an import.
 *
 * A pass has one walk (walk.h) for each database on each master, and this is what they share. runner.h starts
 * and ends passes. */
#pragma once

#include "pass/options.h"

struct pass;
struct walk;

struct pass_kind {
    const char *name;
    const char *outcome; /* what happens to the keys that count as affected */
    bool in_background;  /* it runs by itself, over all databases, and follows the sweep rules */
    bool walks_stamps;   /* rather than the keys themselves */
    bool only_looks;     /* so half a result is of no use */
    bool is_sweep;       /* it counts in the statistics of sweep passes */
    size_t state_size;
    void (*step)(struct walk *walk);
    /* If set, writes the reply in place of the count of affected keys. */
    void (*answer)(struct pass *pass, struct request *request);
    /* If set, appends to the line that the pass leaves in the log. */
    void (*describe)(const struct pass *pass, struct buffer *line);
    /* If set, runs last, however the pass ended. */
    void (*release)(struct pass *pass);
};

enum {
    PASS_ID_SIZE = sizeof "0123456789ab",
};

struct pass {
    char id[PASS_ID_SIZE]; /* random, so that it is unique among proxies */
    char *command, *user;  /* who started it and how; `command` is NULL if nobody did */
    const struct pass_kind *kind;
    struct options options;
    void *state;             /* the kind's own: state_size bytes, zeroed at the start */
    struct request *request; /* NULL if no client waits; such a pass is paced, and retries a failed step */
    struct request *starter; /* an ASYNC command, until the snapshots are in */
    struct walk *walks;

    int64_t started_us;
    int64_t checked, affected;
    int64_t skipped;       /* keys that it could not handle */
    int64_t slots_skipped; /* because they were moving */
    const char *cut_short; /* NULL, or why it did not see everything although nothing failed */
    char *error;           /* the first; other walks go on */
    bool stopping;

    struct pass *next;
};

/* Copies the options. */
struct pass *pass_new(const struct pass_kind *kind, const struct options *options);
/* Its walks must have been freed. */
void pass_free(struct pass *pass);

void pass_note_error(struct pass *pass, const char *error);
/* No walk sends another call after this. */
void pass_note_stop(struct pass *pass);

/* Finishes the request with the result of a pass that has ended. */
void pass_answer(struct pass *pass, struct request *request);

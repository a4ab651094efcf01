/* pass.h: a job that goes through whole databases in small steps: a sweep, a report, an adoption, an import.
 *
 * A pass has one walk for each database on each master. All walks take their marks when the pass starts. Then
 * the nodes are walked side by side, and each node's databases one after another. */
#pragma once

#include "lifecycle/options.h"
#include "upstream/node.h"

struct pass;
struct walk;

struct pass_kind {
    const char *name;
    const char *outcome; /* what happens to the keys that count as affected */
    bool walks_stamps;   /* rather than the keys themselves */
    bool only_looks;     /* so half a result is of no use */
    void (*step)(struct walk *walk);
    /* If set, writes the reply in place of the count of affected keys. */
    void (*answer)(struct pass *pass, struct request *request);
    /* If set, runs last, however the pass ended. */
    void (*release)(struct pass *pass);
};

struct pass {
    const struct pass_kind *kind;
    struct options options;
    struct request *request; /* NULL if no client waits; such a pass is paced, and retries a failed step */
    struct request *starter; /* an ASYNC command, until the marks are in */
    bool by_rules;           /* the background sweep */
    void *state;             /* a report's tallies */
    int64_t number;          /* the one that an adoption gives; 0 until it is taken */

    struct walk *walks;
    int64_t started_us;
    int64_t checked, affected;
    int64_t skipped;       /* keys that it could not handle */
    int64_t slots_skipped; /* because they were moving */
    const char *cut_short; /* NULL, or why it did not see everything although nothing failed */
    char *error;           /* the first; other walks go on */
    bool stopping;
    bool archive_failed;

    char *copied_words; /* what the options point into */
    struct pass *next;
};

/* Copies the options. Give the pass its walks before returning to the loop. */
struct pass *pass_new(const struct pass_kind *kind, const struct options *options);
/* Runs a pass over the request's database, and answers when it ends or, with ASYNC, has begun. */
void pass_run_command(const struct pass_kind *kind, const struct options *options, struct request *request,
                      void *state);

/* The oldest running pass; `next` leads to the others. */
struct pass *pass_first(void);

void pass_note_error(struct pass *pass, const char *error);
/* For the walks to call once all have their marks, so that a key written after ASYNC's OK is safe. */
void pass_confirm_start(struct pass *pass);
/* For the last walk to call. Frees the pass. */
void pass_end(struct pass *pass);

/* The pass ends once its calls in flight are answered. `error` may be NULL. */
void pass_stop(struct pass *pass, const char *error);
void pass_stop_all(const char *error);

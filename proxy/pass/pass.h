/* pass.h: long work on Redis in small steps: a sweep, a report, a restore, clearing stamps, CANCELALL.
 *
 * A pass is made of walks, usually one for each database of each master. A walk repeats its kind's step until
 * the step says that its source is exhausted. The source is the keys of the database (walk_list_keys), or
 * anything that the kind reads itself, such as a hash or a file. Masters are walked side by side, and each
 * master's databases one after another. The pass ends with its last walk, answers its client and leaves one
 * line in the log.
 *
 * Whatever the kind, a pass sizes its steps to about a millisecond, keeps to sweep-time-percent unless a
 * client waits for it, knows its progress, and ends when its client leaves or LCN STOP says so.
 *
 *     static const struct pass_kind counting = {.name = "count", .outcome = "counted", .step = step};
 *     pass_walk_database(pass_start(&counting, request, false), request->db);
 *
 * walk.h has what a step may do, and history.h how other proxies see and stop a pass. */
#pragma once

#include "base/identity.h"
#include "base/loop.h"
#include "verb/verb.h"

struct pass;
struct walk;

struct pass_kind {
    const char *name;
    const char *outcome; /* what happens to the keys that count as affected */
    bool in_background;  /* it runs by itself, over all databases, and follows the sweep rules */
    bool is_upkeep;      /* the proxy's care for its own data, which is neither logged nor listed */
    bool only_looks;     /* it writes nothing, and half a result is of no use */
    bool lists_own_keys; /* walk_list_keys gives it the proxy's keys too */
    bool is_sweep;       /* it counts in the statistics of sweep passes */
    size_t state_size;   /* of pass->state */
    size_t walk_size;    /* of each walk->own */
    void (*step)(struct walk *walk);
    /* If set, writes the reply in place of the count of affected keys. It is not asked after an error. */
    void (*answer)(struct pass *pass, struct request *request);
    /* If set, appends to the line that the pass leaves in the log. */
    void (*describe)(const struct pass *pass, struct buffer *line);
    /* If set, runs last, however the pass ended. Its walks are still there, but its request is not. */
    void (*release)(struct pass *pass);
};

enum {
    PASS_ID_SIZE = RANDOM_ID_SIZE,
};

/* What history.c keeps in each pass. */
struct pass_listing {
    int64_t started_ms; /* 0 until it is first described */
    int64_t stored_at_us;
    int64_t unsure_until_us; /* a delete that got no answer may still run until then */
    bool is_storing;
    bool knows_last_stop; /* `last_stop` has been read, so another value means that it must end */
    char last_stop[PASS_ID_SIZE];
};

struct pass {
    const struct pass_kind *kind;
    char id[PASS_ID_SIZE];   /* random, so that it is unique among proxies */
    char *command, *user;    /* who started it and how; `command` is NULL if nobody did */
    struct request *request; /* NULL if no client waits; such a pass is paced, and retries a failed step */
    void *state;             /* the kind's own, zeroed at the start */
    struct walk *walks;

    /* The kind keeps these up to date. */
    int64_t affected;
    int64_t bytes;         /* of the affected keys, if it knows */
    int64_t skipped;       /* keys that it could not handle */
    const char *cut_short; /* NULL, or why it did not see everything although nothing failed */

    /* The kind only reads these. */
    int64_t started_us;
    int64_t checked;
    int64_t slots_moved;   /* and were walked again on their new master */
    int64_t slots_skipped; /* because they were still moving at the end */
    struct slice match;    /* without data, every key matches */
    char *archive;
    char *error; /* the first; other walks go on */
    bool stopping;

    /* The rest is this folder's own. */
    bool is_async, walks_all_databases;
    bool is_surveying;       /* the masters have been asked which databases they have */
    struct request *starter; /* an ASYNC command, until the snapshots are in */
    bool has_ended;          /* and only waits for its last record to be stored */
    struct pass_listing listing;
    struct coverage *coverage;
    struct timer *review;
    struct pass *next;
};

/* Starts a pass, which is answered when it ends or, if `is_async`, when it has begun. `request` may be NULL.
 * Only an asynchronous pass can be refused: the request is then finished, and the result is NULL.
 * Give it its walks before returning to the loop; no step is taken, and it does not end, before then. */
struct pass *pass_start(const struct pass_kind *kind, struct request *request, bool is_async);
/* Adds a walk on each master. */
void pass_walk_database(struct pass *pass, int db);
/* The same for each database that has keys. */
void pass_walk_all_databases(struct pass *pass);
/* Adds one walk. Without a node it takes no snapshot, and each of its calls goes where its slot is. */
struct walk *pass_add_walk(struct pass *pass, struct node *node, int db);

/* These copy. walk_list_keys leaves out the keys that do not match the glob. */
void pass_set_match(struct pass *pass, struct slice glob);
void pass_set_archive(struct pass *pass, const char *path);
void pass_note_error(struct pass *pass, const char *error);

/* No walk sends another call, and the pass ends once those in flight are answered. `error` may be NULL. */
void pass_stop(struct pass *pass, const char *error);
void pass_stop_all(const char *error);
/* Whether a pass has been told to stop, and has yet to end. */
bool pass_any_is_stopping(void);

/* The oldest running pass; `next` leads to the others. */
struct pass *pass_first(void);
/* The one database that it concerns, or -1. */
int pass_database(const struct pass *pass);
/* From 0 up to but never 1, since sizes are estimates. */
double pass_share_done(const struct pass *pass);

/* For this folder */

/* How history.c hears of every pass. `end` keeps its last record, and calls back, perhaps before it returns.
 */
struct pass_recorder {
    void (*begin)(struct pass *pass);
    void (*end)(struct pass *pass, struct slice line, void (*then)(struct pass *pass));
};
void pass_record_with(const struct pass_recorder *chosen);
/* Does what has become possible, as when a walk has ended. The pass may be freed before this returns. */
void pass_review(struct pass *pass);
/* Stops the pass if the client that waits for it has left. */
void pass_check_client(struct pass *pass);

/* operation.h: one command on tasks named by id, from the check of its rights to its reply.
 *
 * An operation has a row for each task. Rights depend on the task's queue, so for any user but the proxy's
 * own the operation first peeks at each task to learn its queue, and then asks Redis's ACL about that. It
 * waits until the client's earlier commands have acted, runs its rows in batches with other clients' rows,
 * and replies. Each row tells the script which queue was asked about, so a task that moves meanwhile is not
 * touched. */
#pragma once

#include "base/gather.h"
#include "tasks/commands.h"
#include "tasks/rights.h"

/* Batches merge rows for a partition into one call of actions.lua, keeping their order. A batch leaves at the
 * end of the loop turn, unless an earlier one is unanswered: so a busy Redis gets fewer calls. A full one
 * does not wait for that, except in a Cluster, where a redirect could let it overtake. Only rows for one
 * action share a call: a CANCEL would lift Redis's memory check for a SET behind it. */

/* A call of actions.lua, to which more keys and then the action and its rows may be added. */
struct control_call task_batch_call(struct partition_key where);
/* Adds a row whose rights need no check. `action` is a constant. `done` gets the row's result or the whole
 * call's error, and never before this returns. */
void task_batch_add(int db, const char *action, struct slice id, struct slice values, control_done done,
                    void *context);

/* A sequence keeps one client's commands in order. They may prepare side by side, for different lengths of
 * time, but each acts only when the earlier ones have. */

/* A command's place in its client's sequence, embedded in its owner. A zeroed one never waits. */
struct sequence_place {
    struct sequence *sequence;
    void (*act)(struct sequence_place *place); /* set once it is ready */
    struct sequence_place *prev, *next;
};

/* Joins the end of the client's sequence. Returns whether any command is ahead. */
bool sequence_join(struct sequence_place *place, const struct client *client);
/* Calls `act` when none is ahead, which may be at once. */
void sequence_await(struct sequence_place *place, void (*act)(struct sequence_place *place));
/* Leaves the sequence, if it is still in it. The next may act before this returns. */
void sequence_leave(struct sequence_place *place);

/* Operations */

struct operation;

struct operation_kind {
    const char *action; /* of actions.lua */
    enum access access;
    bool is_capture;   /* its rows may turn to a second id, and its script also pushes to the queue */
    uint64_t *counter; /* if set, it grows by the rows' results */
    /* If set, runs in place of operation_run once the rights are granted and it is first in sequence. */
    void (*run)(struct operation *operation);
    /* If set, writes the reply in place of the sum of the rows' results. A row that returns a task has
     * written it. */
    void (*reply)(struct request *request, int64_t total);
};

struct task_row {
    struct operation *operation;
    struct slice id;       /* owned */
    struct buffer values;  /* the action's own, packed */
    struct buffer checked; /* the target that the task was seen to have */
};

struct operation {
    struct request *request;
    const struct operation_kind *kind;
    struct buffer target;        /* where tasks are being set, if they are */
    struct words plain_elements; /* of a captured LPUSH: those that are no tasks */
    struct rights rights;
    struct sequence_place place; /* held at least until the rows are on their way */
    bool peeked_early;           /* before the client's earlier commands had run */
    size_t granted;              /* rows whose rights are known */
    struct gather answers;       /* to the peeks, and later to the rows */
    int64_t total;
    char *error;
    size_t count;
    struct task_row rows[];
};

/* With room for this many rows. The operation frees itself when it finishes the request. */
struct operation *operation_new(struct request *request, const struct operation_kind *kind, size_t room);
struct task_row *operation_add_row(struct operation *operation, struct slice id);
/* As the scripts know the client: nil if it is trusted, else its user's name. */
void operation_pack_user(const struct operation *operation, struct buffer *out);
void operation_start(struct operation *operation);
void operation_fail(struct operation *operation, const char *message);

/* Runs each row in its partition, batched with other clients' rows; or, if inline, on the client's
 * connection. */
void operation_run(struct operation *operation);
/* Outside a Cluster: appends the rows to a call and runs that alone. Results beyond the rows' count too. */
void operation_run_in(struct operation *operation, struct control_call *call);

/* A task to set, whether by TIMEOUT SET, TIMEOUT RESTORE or a captured LPUSH. What is not set is 0, or has
 * NULL data. */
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

/* Whether the task is within the limits, and can be kept and delivered as asked. If not, `error` says why. */
MUST_CHECK bool schedule_check(const struct schedule *schedule, struct buffer *error);
/* Appends the task to the values of a row. All of an operation's tasks have the same queue. */
void schedule_pack(const struct schedule *schedule, struct task_row *row);
/* In a Cluster, tells the sweeper of the operation's queue, which the task's own script cannot reach. */
void schedule_reserve_queue(const struct operation *operation);

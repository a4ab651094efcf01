/* operation.h: one command on tasks named by id, from the check of its rights to its reply.
 *
 * An operation has a row for each task. Rights depend on the task's queue, so for any user but the proxy's
 * own the operation first peeks at each task to learn its queue, and then asks Redis's ACL about that. It
 * waits until the client's earlier commands have acted (sequence.h), runs its rows (batch.h), and replies.
 * Each row tells the script which queue was asked about, so a task that moves meanwhile is not touched. */
#pragma once

#include "base/gather.h"
#include "tasks/rights.h"
#include "tasks/sequence.h"

struct operation;

struct operation_kind {
    const char *action; /* of actions.lua */
    bool reads;
    bool pushes;       /* its script also pushes to the queue */
    uint64_t *counter; /* if set, it grows by the rows' results */
    /* If set, runs in place of operation_run once the rights are granted and it is first in sequence. */
    void (*run)(struct operation *operation);
    /* If set, writes the reply in place of the sum of the rows' results. A row that returns a task has
     * written it. */
    void (*reply)(struct request *request, int64_t total);
};

struct row {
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
    struct row rows[];
};

/* With room for this many rows. The operation frees itself when it finishes the request. */
struct operation *operation_new(struct request *request, const struct operation_kind *kind, size_t room);
struct row *operation_add_row(struct operation *operation, struct slice id);
/* As the scripts know the client: nil if it is trusted, else its user's name. */
void operation_pack_user(const struct operation *operation, struct buffer *out);
void operation_start(struct operation *operation);
void operation_fail(struct operation *operation, const char *message);

/* Runs each row in its partition, batched with other clients' rows; or, if inline, on the client's
 * connection. */
void operation_run(struct operation *operation);
/* Outside a Cluster: appends the rows to a call and runs that alone. Results beyond the rows' count too. */
void operation_run_in(struct operation *operation, struct control_call *call);

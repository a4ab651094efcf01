/* rights.h: whether a request's user may touch a queue's tasks. That depends on the queue, which is often
 * known only once a task has been read, so no verb row can say it. A request asks once for each queue. */
#pragma once

#include "verb/verb.h"

/* What the user must be allowed to do to the queue. */
enum access {
    ACCESS_PUSH,
    ACCESS_PUSH_AND_READ,
    ACCESS_POP_OR_PUSH, /* for a worker's answers */
    ACCESS_POP,
    ACCESS_ANY_PUSH, /* for a queue whose type is not known */
    ACCESS_LENGTH,
};

enum verdict {
    VERDICT_AWAITED, /* `resume` will be called, perhaps has been, and the caller must do nothing more */
    VERDICT_GRANTED,
    VERDICT_REFUSED,
    VERDICT_FAILED, /* Redis could not say */
};

struct rights {
    const struct request *request;
    enum access access;
    void (*resume)(struct rights *rights);
    struct answer *answers;
    struct answer *asking;
};

/* Unless granted or awaited, `message` is set to the error, which may name the queue. */
enum verdict rights_check(struct rights *rights, struct slice target, const char **message);
/* For a queue of which only the name is known. */
enum verdict rights_check_queue(struct rights *rights, struct slice queue, const char **message);
void rights_free(struct rights *rights);

/* Inside MULTI a script runs as the client's user. Redis would find a right missing only halfway through it,
 * after the rest of the transaction had been committed, so all are asked for first. A refusal names every
 * command that the user lacks. `list` is that of a captured LPUSH, or has NULL data. */
void script_rights_check(const struct request *request, struct slice list, verb_permission done,
                         void *context);

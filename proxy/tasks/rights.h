/* rights.h: whether a request's user may touch a queue's tasks. Redis is asked once a queue and request. */
#pragma once

#include "verb/verb.h"

enum verdict {
    VERDICT_AWAITED, /* `resume` will be called, perhaps has been, and the caller must do nothing more */
    VERDICT_GRANTED,
    VERDICT_REFUSED,
    VERDICT_FAILED, /* Redis could not say */
};

struct rights {
    const struct request *request;
    bool reads; /* whether tasks are shown, which also takes the right to read their queue */
    void (*resume)(struct rights *rights);
    struct answer *answers;
    struct answer *asking;
};

/* Unless granted or awaited, `message` is set to the error, which may name the queue. */
enum verdict rights_check(struct rights *rights, struct slice target, const char **message);
void rights_free(struct rights *rights);

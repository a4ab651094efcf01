/* masters.h: putting one question to every master at once. A standalone server is the case of one. */
#pragma once

#include "upstream/control.h"

struct masters_question {
    /* Fills in the call, whose node is set. Returns false to leave this master out. */
    bool (*prepare)(void *context, struct control_call *call);
    /* Gets each reply that is no error. May be NULL. */
    void (*read)(void *context, struct node *master, const redisReply *reply);
    /* Runs once and last, never before masters_ask returns. `error` is NULL, or the first that came. */
    void (*done)(void *context, const char *error);
    /* If set, `done` runs with an error after this long, and later replies are dropped. */
    int64_t patience_us;
};

/* Borrows the question until `done` has run. */
void masters_ask(const struct masters_question *question, void *context);

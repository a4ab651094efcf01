/* writes.h: the commands in a request that write keys. A whole transaction may have several. */
#pragma once

#include "relay/core/request.h"

/* Zeroed, it stands before the first. What it points to is valid until keys are next looked for. */
struct write {
    const struct command *command;
    struct args args, keys;
    size_t offset; /* in the request's frame, of what follows */
};

bool writes_next(const struct request *request, struct write *write);

/* For a command that may write: notes whether it needs a stamp. If it writes what it must not, finishes it
 * and returns false. */
bool writes_admit(struct request *request);
/* Whether writes_admit would let a write to these keys pass. */
bool writes_are_admitted(struct args keys);

/* Whether it may write nothing, or write and then fail: a script, or a transaction. */
bool writes_are_uncertain(const struct request *request);

/* The database that the request writes to. */
int writes_database(const struct request *request);
/* Puts the request's stamp on the connection, for the request to follow. */
void writes_stamp_inline(struct connection *connection, struct request *request);
/* Only stamps the request's keys, on the control connection. */
void writes_stamp_ahead(struct request *request, stamp_done done);
/* Whether the request may be sent although its stamp ended so, because it cannot write either. */
bool writes_may_go_unstamped(const struct request *request, const char *error);

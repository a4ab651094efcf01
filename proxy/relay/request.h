/* request.h: one command, from the moment it is framed until its reply is in the client's output. */
#pragma once

#include "resp/writer.h"

struct request {
    struct client *client;
    struct args args;
    int db;
    int protocol;
    struct buffer reply;
    void *context; /* for the handler */
};

/* Says that request->reply is whole. The request may be freed before this returns. */
void request_finish(struct request *request);
/* Finishes with an error in place of any reply so far. The message starts with its code. */
void request_fail(struct request *request, const char *format, ...) PRINTF_LIKE(2);
/* Whether the client has left, so that long work for it can stop. */
bool request_is_abandoned(const struct request *request);

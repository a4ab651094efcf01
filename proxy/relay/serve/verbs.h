/* verbs.h: how the relay finds and starts the proxy's own commands, and other parts' say in Redis's. */
#pragma once

#include "relay/core/request.h"

enum verb_flag {
    /* Allowed in a transaction, and so it can run inline: see verb_is_inline. */
    VERB_IN_MULTI = 1 << 0,
    /* For a client that verb_is_trusted, outside a Cluster, the handler makes at most one call, on the
     * control connection and before it returns. Such verbs keep their order without waiting for each other.
     */
    VERB_PIPELINED = 1 << 1,
    /* Also served to a client that connects while Redis is down, if it would have needed no password. */
    VERB_WITHOUT_REDIS = 1 << 2,
    /* Like VERB_PIPELINED for any client, in a Cluster too, because the handlers keep their own order. */
    VERB_SELF_ORDERED = 1 << 3,
    /* It changes nothing, as COMMAND INFO tells. */
    VERB_READONLY = 1 << 4,
    /* Its arguments are declared only for the arity and for HELP, and its handler reads the words itself. */
    VERB_OWN_SYNTAX = 1 << 5,
};

/* As much of a row of verb/verb.h as the relay needs. */
struct verb {
    unsigned flags;
    void (*run)(struct request *request);
};

/* The next three name one of Redis's commands in lower case. A container's name covers its subcommands. */

/* Lets `verb` run in place of a write whenever `wanted` says so. Nothing is stamped for it. */
void verb_intercept(const char *command, bool (*wanted)(struct args args), const struct verb *verb);
/* Hands Redis's reply to `on_reply`, in a transaction too. That writes request->reply and finishes the
 * request. */
void verb_amend(const char *command, reply_handler on_reply);
/* Shows `answered` the reply on its way to the client, whenever `wanted` says so. */
void verb_watch(const char *command, bool (*wanted)(int db, struct args args),
                void (*answered)(int db, struct args args, struct slice reply));

/* For the relay */

struct verb_match {
    const struct verb *verb; /* NULL if the words call none */
    struct command *statistics;
};

/* A bit for each letter that the name of a command with a hook starts with. */
extern uint32_t verb_hook_initials;

/* If not, there is no need to look for an interception or an amendment. */
static inline bool verb_may_have_hook(const struct command *command)
{
    return verb_hook_initials >> (command->name[0] & 31) & 1;
}

/* verb/ gives the relay these two functions. */
void verbs_serve(struct verb_match (*match)(struct args args),
                 void (*start)(struct request *request, struct verb_match match));
struct verb_match verb_match(struct args args);
struct verb_match verb_match_interception(struct command *command, struct args args);
/* The reply handler that verb_amend or verb_watch has asked for, or NULL. */
reply_handler verb_amendment(const struct command *command, int db, struct args args);

/* Checks the words and the client's state, and runs the verb. */
void verb_start(struct request *request, struct verb_match match);

/* acl.h: what a client's user may do, by asking Redis with ACL DRYRUN, which runs nothing and logs
 * nothing.
 *
 * Answers that the relay needs for every write are remembered and asked again every few seconds: whether the
 * user may stamp, and under which prefixes a command of its may write any key. They only choose how a stamp
 * is made. Whether a command runs is always for Redis to say. */
#pragma once

#include "base/gather.h"
#include "relay/core/session.h"
#include "upstream/commands.h"
#include "upstream/control.h"

enum acl_verdict {
    ACL_ALLOWED,
    ACL_DENIED,
    ACL_UNKNOWN,   /* Redis gave no answer this time */
    ACL_UNASKABLE, /* it never does, since the proxy's own user may not ask */
};

struct acl_question {
    struct slice user;
    int db;
    struct node *node; /* NULL for any master */
    struct words command;
};

/* `refusal` is an error message for the client, or NULL if the command is allowed. */
typedef void (*acl_answer)(void *context, enum acl_verdict verdict, const char *refusal);

/* Takes the words. One node's answers come in the order asked, never before this returns. */
void acl_ask(struct acl_question question, acl_answer done, void *context);
/* The words of a command that bear on rights: all, with values that are too long to be anything else left
 * empty. */
struct words acl_words(const struct command *command, struct args args);
/* Appends the error that Redis gives for a command which it has described with this refusal. */
void acl_write_refusal(struct slice refusal, struct buffer *out);

enum right {
    RIGHT_STAMP = 1 << 0, /* to run the stamp script */
    RIGHT_MULTI = 1 << 1,
};

/* What is remembered of one session's user. Zeroed, with its session set, it grants nothing. */
struct known_rights {
    struct session *session;
    unsigned granted; /* enum right */
    unsigned refused; /* so far, while `asking` */
    struct gather asking;
    int64_t asked_us; /* 0 until the first time */
    struct prefix_right *prefixes;
};

/* Asks again if what is known has grown old. */
void acl_refresh(struct known_rights *rights);
/* Asks again now, because Redis has refused something. Until it answers, the user is taken to have no right
 * to stamp, nor to any prefix. */
void acl_doubt(struct known_rights *rights);
void acl_free(struct known_rights *rights);

/* Whether the user is known to be allowed this write, without asking. */
bool acl_cover(struct known_rights *rights, const struct command *command, struct args args);
/* Finds out which writes like this one are allowed. */
void acl_learn_from(struct known_rights *rights, const struct command *command, struct args args);

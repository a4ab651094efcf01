/* verb.h: commands that the proxy answers itself. Each folder adds its own subcommands of LCN, TIMEOUT or
 * PROXY, one row each. The row is all that there is to say: checks, errors, HELP and COMMAND follow from it.
 *
 * A handler runs only for a client that has signed in, once that client's earlier commands are answered, and
 * holds back its later ones. It writes a reply to request->reply and calls request_finish, at once or from a
 * later callback. The request and its args stay valid until then, even if the client leaves. */
#pragma once

#include "relay/serve/verbs.h"
#include "upstream/control.h"
#include "verb/arguments.h"

/* The Redis commands that a client's user must be allowed, since a subcommand has a like effect. */
enum verb_right {
    NEEDS_UNLINK_OF_ANY_KEY = 1 << 0,
    NEEDS_SCAN = 1 << 1,
    NEEDS_RESTORE = 1 << 2,
    NEEDS_INFO = 1 << 3,
    NEEDS_CLIENT_LIST = 1 << 4,
    NEEDS_SLOWLOG_GET = 1 << 5,
    NEEDS_CONFIG_GET = 1 << 6,
    NEEDS_CONFIG_SET = 1 << 7,
    /* A user who can list all keys and delete any of them gains nothing by the sweeper. */
    NEEDS_SWEEPING = NEEDS_UNLINK_OF_ANY_KEY | NEEDS_SCAN,
};

struct subcommand {
    const char *name; /* in capitals */
    void (*run)(struct request *request);
    unsigned flags;  /* enum verb_flag */
    unsigned rights; /* enum verb_right; rights to single keys are the handler's to ask for */
    const struct argument *arguments; /* NULL for none */
    const char *summary;              /* one sentence */
};

/* Copies the rows. HELP lists them in the order of these calls. */
void verb_add(const char *name, const struct subcommand *rows, size_t count);

/* Whether the client is signed in as the proxy's own user, and so gains nothing by the proxy's rights. */
bool verb_is_trusted(const struct request *request);
/* The name of the client's Redis user. */
struct slice verb_user(const struct request *request);
/* Whether its script runs on the client's own connection: between MULTI and EXEC, or in a trusted client's
 * pipeline of plain commands. The handler must then end in verb_run_script or in an error, and outside a
 * transaction must do so before it returns. */
bool verb_is_inline(const struct request *request);

/* Asks Redis whether the client's user may run a command, without running it, and takes the words. `done`
 * gets NULL or an error message to reply with. It runs at once for a trusted client, and always in order. */
typedef void (*verb_permission)(void *context, const char *refusal);
void verb_ask(const struct request *request, struct words *command, verb_permission done, void *context);
/* The same for another database than the client's. */
void verb_ask_in(const struct request *request, int db, struct words *command, verb_permission done,
                 void *context);

/* The usual case of verb_ask: goes on with `allowed`, or finishes the request with the refusal. */
void verb_require(struct request *request, struct words *command, void (*allowed)(struct request *request));

/* The same for enum verb_right. */
void verb_require_rights(struct request *request, unsigned rights, void (*allowed)(struct request *request));

/* Runs a script in the request's database and hands `done` its reply, with the request as context. In a
 * transaction the script is queued there instead and `done` runs with EXEC's reply, or with an error if the
 * transaction never ran. It must not return nil or booleans, which RESP3 would encode its own way. */
void verb_run_script(struct request *request, struct control_call *call, control_done done);

/* Says that the verb may now wait for long. `interrupt` runs once if the client leaves or the proxy stops,
 * and the request must then be finished soon. */
void verb_block(struct request *request, void (*interrupt)(struct request *request));

/* If the reply is an error, finishes the request with it and returns true. */
bool verb_pass_error(struct request *request, const redisReply *reply);

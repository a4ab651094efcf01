/* serve.h: a client's way in, from its connection to the start of each command. */
#pragma once

#include "net/socket.h"
#include "relay/core/client.h"
#include "relay/core/handling.h"
#include "relay/core/request.h"
#include "upstream/commands.h"

/* serve.c: accepting clients, reading their commands, and closing them. */

void serve_accept(const struct accepted *accepted);
void serve_start(void);
/* Periodic: looks after idle clients and connections. */
void serve_tend(void);
/* After each health check: lets in the clients that have waited for it. */
void serve_note_check(void);
/* Serves what was received already, ends blocked commands, and closes each client when it has its replies. */
void serve_drain(void);

/* admission.c: treating a new client as Redis would: passwords, protected mode, local-only commands. */

/* Asks Redis whether the client needs a password. False if Redis is away, or that has just failed. */
bool admission_start(struct client *client);
/* For such a client's next command: has it wait for Redis, or refuses it and closes the client. */
void admission_put_off(struct client *client);
void admission_turn_away(struct client *client, const char *error);

/* Whether a client whose need of a password cannot be checked would have been let in by the last check that
 * could. */
bool admission_was_open(const struct client *client);

/* Answers a command from a client that must sign in first. `is_valid` says that it has no other fault. */
void admission_refuse_unauthenticated(struct request *request, bool is_valid);

/* For the commands that Redis may be set to take from local clients only. */
bool admission_prepare_debug(struct request *request);
bool admission_prepare_module(struct request *request);
bool admission_prepare_config_set(struct request *request);

/* dispatch.c: deciding who answers a command, and whether it can start yet. */

/* Whether it is worth reading the client's next command. */
static inline bool dispatch_has_room(const struct client *client)
{
    return client->pipeline != PIPELINE_ALONE && memory_has_room(client);
}

/* `input` starts with the parsed command. Returns false if it must wait for the client's earlier requests;
 * else moves `input` past the command, or past the whole transaction that it begins. */
bool dispatch(struct client *client, struct parsed *parsed, struct slice *input);

/* Told of each command as it starts. May be NULL. */
extern void (*dispatch_observer)(struct request *request, const struct command *command, struct args args,
                                 struct slice frame);

/* table.c: the commands that need care. Sharing goes by allow-list: a command with keys, or of a module,
 * shares a connection unless it blocks, and any other only if the table says so. */

/* For a command that Redis will refuse, or that needs nothing. */
extern const struct handling plain_handling;

/* Finds the command's row, and remembers it there. */
const struct handling *table_choose(struct command *command);

static inline const struct handling *table_find(struct command *command, struct args args)
{
    const struct handling *handling = command->handling ? command->handling : table_choose(command);
    if (!command_accepts(command, args.count) && !(handling->flags & HANDLING_ANY_ARITY))
        return &plain_handling;
    return !handling->applies || handling->applies(args) ? handling : &plain_handling;
}

/* Stands for every command that Redis does not know. */
struct command *table_unknown_command(void);

/* commands.h: the server's own table of commands. */
#pragma once

#include "base/metrics.h"
#include "resp/value.h"

#include <uthash.h>

/* Which words of a command are keys, and which of those it writes, by the server's own specs. */

struct key_specs {
    struct key_spec *at;
    size_t count;
    const struct key_quirk *quirk; /* for a command whose specs are incomplete or misleading */
    size_t only_key;               /* if the command always has just one key, its position; else 0 */
};

enum key_choice {
    KEYS_ALL, /* all that decide the slot, shard channels too */
    KEYS_WRITTEN,
};

enum {
    SAME_DATABASE = -1,
};

/* Reads a command's entry in the reply to COMMAND, in place of what `specs` held. */
void key_specs_read(struct key_specs *specs, const char *command_name, const redisReply *entries);

/* The keys, valid until the next call. None if the words do not fit the specs, since Redis refuses those. */
struct args key_specs_find(const struct key_specs *specs, struct args args, enum key_choice choice);

/* The database that MOVE or COPY writes to; SAME_DATABASE for other commands. */
int key_specs_destination(const struct key_specs *specs, struct args args);

/* The table */

enum command_flag {
    COMMAND_WRITES = 1 << 0, /* its written keys are stamped: a `write` command, or a script */
    COMMAND_SCRIPT = 1 << 1, /* it may write nothing, or write and then fail */
    COMMAND_BLOCKS = 1 << 2,
    COMMAND_MODULE = 1 << 3,
    COMMAND_NO_AUTH = 1 << 4,
    COMMAND_READS = 1 << 5,
    COMMAND_RUNS_CODE = 1 << 6, /* any script or function, read-only too: its reply can be any bytes */
    COMMAND_INSPECTS = 1 << 7,  /* it names keys, but does not move their idle clocks, or ends them */
    COMMAND_SETS_INTEGER = 1 << 8,
};

/* Whether the command can give a key one of the small integers that Redis 7 shares among keys. */
bool command_may_set_integer(struct slice name);

/* The server's tips on where a command without keys, or with keys in several slots, goes in a Cluster. */
enum request_policy {
    REQUEST_POLICY_DEFAULT, /* to its keys' node, or without keys to any */
    REQUEST_POLICY_ALL_NODES,
    REQUEST_POLICY_ALL_SHARDS,
    REQUEST_POLICY_MULTI_SHARD,
    REQUEST_POLICY_SPECIAL, /* also a policy that this program does not know */
};

/* And on how the nodes' replies become one. */
enum response_policy {
    RESPONSE_POLICY_DEFAULT, /* the elements of all, in the keys' order if it has keys */
    RESPONSE_POLICY_ONE_SUCCEEDED,
    RESPONSE_POLICY_ALL_SUCCEEDED,
    RESPONSE_POLICY_AGG_LOGICAL_AND,
    RESPONSE_POLICY_AGG_LOGICAL_OR,
    RESPONSE_POLICY_AGG_MIN,
    RESPONSE_POLICY_AGG_MAX,
    RESPONSE_POLICY_AGG_SUM,
    RESPONSE_POLICY_SPECIAL, /* also a policy that this program does not know */
};

/* Commands are never freed, so their statistics and pointers to them outlive a reload of the table. */
struct command {
    char *name; /* lower case; "config|get" for a subcommand */
    int arity;  /* negative: at least that many words */
    unsigned flags;
    struct key_specs keys;
    enum request_policy request_policy;
    enum response_policy response_policy;
    bool has_subcommands, is_subcommand;
    struct command *renamed; /* if set, this entry is only another name for that one */

    const struct handling *handling; /* the relay's way with it, cached there on first use */
    struct histogram *latency;       /* NULL until it is first called */
    UT_hash_handle hh;
};

/* Takes in the reply to COMMAND. */
void commands_learn(const redisReply *table);
/* Takes in the reply to COMMAND INFO for one name, which may be the new name of a renamed command. */
void commands_learn_as(struct slice name, const redisReply *table);
/* The command or subcommand that these words call, or NULL. */
struct command *commands_find(struct args args);
bool command_accepts(const struct command *command, size_t word_count);

/* An entry that only carries statistics, for one of the proxy's verbs or for all unknown commands. */
struct command *commands_add_own(const char *name);
void command_note_call(struct command *command, int64_t latency_us);
/* Visits every command that has been called. Clients cannot add names to this set. */
void commands_each_called(void (*visit)(const struct command *command, void *context), void *context);

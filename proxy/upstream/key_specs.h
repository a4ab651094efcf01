/* key_specs.h: which words of a command are keys, and which of those it writes, by the server's own specs. */
#pragma once

#include "resp/value.h"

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

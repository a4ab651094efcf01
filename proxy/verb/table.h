/* table.h: the subcommands that have been added, for the rest of this folder. */
#pragma once

#include "verb/verb.h"

/* A verb, such as LCN, or one of its subcommands. */
struct verb_entry {
    struct verb for_relay;
    struct subcommand row;          /* of a verb, only its name and summary */
    struct command *statistics;     /* its name is "lcn" or "lcn|get", and it has the arity */
    struct verb_entry *subcommands; /* in the order added, and then HELP; NULL for a subcommand */
    struct verb_entry *prev, *next;
};

const struct verb_entry *verb_first_entry(void);
/* By a name such as "lcn" or "LCN|GET", or NULL. */
const struct verb_entry *verb_entry_named(struct slice name);

/* These describe an entry in the formats of COMMAND. */
void entry_write_info(const struct verb_entry *entry, int protocol, struct buffer *out);
/* Writes the name, and then its map. */
void entry_write_docs(const struct verb_entry *entry, int protocol, struct buffer *out);
/* Writes the reply of COMMAND GETKEYS for a call with these words, or of COMMAND GETKEYSANDFLAGS. */
void entry_write_keys(const struct verb_entry *entry, struct args call, bool with_flags, int protocol,
                      struct buffer *out);
/* Adds the verbs to Redis's replies to COMMAND. */
void catalog_start(void);

/* entries.h: LCN, TIMEOUT, PROXY and their subcommands, described in the formats of COMMAND. */
#pragma once

#include "verb/usage.h"
#include "verb/verb.h"

struct entry {
    char *name; /* "lcn", or "lcn|get" */
    int arity;
    bool readonly;
    const char *summary;
    struct argument *arguments;
    size_t subcommand_count; /* they are the entries that follow this one */
    bool is_subcommand;
};

/* All entries, ending in one without a name. They are built from the tables of verbs on first use. */
const struct entry *entries_all(void);
/* By name in any letter case, or NULL. */
const struct entry *entries_find(struct slice name);

void entry_write_info(const struct entry *entry, int protocol, struct buffer *out);
/* Writes the name, and then its map. */
void entry_write_docs(const struct entry *entry, int protocol, struct buffer *out);
/* Writes the reply of COMMAND GETKEYS for a call with these words, or of COMMAND GETKEYSANDFLAGS. */
void entry_write_keys(const struct entry *entry, struct args call, bool with_flags, int protocol,
                      struct buffer *out);

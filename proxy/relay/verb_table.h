/* verb_table.h: finding and starting the verbs that verb.h lets others register. */
#pragma once

#include "relay/verb.h"

struct verb_match {
    const struct verb_family *family; /* NULL if the words call no verb, or one that intercepts a command */
    const struct verb *verb;          /* NULL if the family has no such subcommand */
    struct command *statistics;
};

struct verb_match verb_match(struct args args);
struct verb_match verb_match_interception(struct command *command, struct args args);

/* Checks the words and the client's state, and runs the verb. */
void verb_start(struct request *request, struct verb_match match);

/* admission.h: treating a new client as Redis would: passwords, protected mode, local-only commands. */
#pragma once

#include "relay/core/request.h"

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

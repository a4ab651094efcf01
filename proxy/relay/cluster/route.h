/* route.h: sending a command to its slot's node, and after its slot when that moves.
 * Nothing in this folder runs in front of a standalone server. */
#pragma once

#include "relay/client.h"

/* False if the command could overtake one of the client's earlier commands on the same key. */
bool route_may_start(struct client *client, const struct command *command, struct args args);

/* Sets the request's slot and node. Returns true if it has taken the request over, to send it in parts. */
bool route_start(struct request *request);

/* Returns true if the reply is a redirect, which the request then follows. */
bool route_follow_redirect(struct request *request, struct slice reply);

/* Counts a redirect against the request, and returns whether it has had too many to go on. */
bool route_gives_up(struct request *request);
/* Whether it has had so many that the nodes must disagree, and need time. */
bool route_is_wandering(const struct request *request);
/* Calls back when a slot that said TRYAGAIN is worth another try. */
void route_try_later(void (*try_again)(void *request), struct request *request);

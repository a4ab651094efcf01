/* cluster.h: what the relay does differently in front of a Cluster. None of it runs otherwise. */
#pragma once

#include "relay/client.h"

/* False if the command could overtake one of the client's earlier commands on the same key. */
bool cluster_may_start(struct client *client, const struct command *command, struct args args);

/* Sets the request's slot and node. Returns true if it has taken the request over, to split it or fan it out.
 */
bool cluster_start(struct request *request);

/* Returns true if the reply is a redirect, which the request then follows. */
bool cluster_follow_redirect(struct request *request, struct slice reply);

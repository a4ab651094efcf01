/* dispatch.h: deciding who answers a command, and whether it can start yet. */
#pragma once

#include "relay/client.h"

enum {
    /* Redis's limits on a request can be set as low as 1 MB, and breaking one closes the connection. */
    LARGEST_SHARED_REQUEST = 1000 << 10,
};

/* `input` starts with the parsed command. Returns false if it must wait for the client's earlier requests;
 * else moves `input` past the command, or past the whole transaction that it begins. */
bool dispatch(struct client *client, struct parsed *parsed, struct slice *input);

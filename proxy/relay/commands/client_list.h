/* client_list.h: the CLIENT subcommands that list or name other clients, applied to those that Redis cannot
 * see. A client on a shared connection goes by an id of the proxy's, far above any that Redis gives out. */
#pragma once

#include "relay/core/request.h"

/* Appends a line a client; `private=` says why it has a connection of its own, or `no`. */
void client_list_describe(struct buffer *out);

/* Makes Redis's CLIENT LIST and CLIENT INFO show the proxy's clients in place of its connections. */
void client_list_on_reply(struct request *request, struct slice reply);

/* Takes the words of CLIENT LIST or CLIENT KILL. */
bool client_filter_names_ids(struct args args);

/* Keeps extended filters off the proxy's connections. */
bool client_filter_prepare_kill(struct request *request);
void client_filter_on_kill(struct request *request, struct slice reply);

/* The client that has this id of the proxy's, or of Redis's, if possible from this node. NULL if none has. */
struct client *client_filter_find(struct slice id, const struct node *node);
/* Where CLIENT TRACKING has the id to redirect to, or 0. */
size_t client_filter_redirect_word(struct args args);
/* These put the id of a client's connection in place of the client's. */
bool client_filter_prepare_tracking(struct request *request);
bool client_filter_prepare_unblock(struct request *request);

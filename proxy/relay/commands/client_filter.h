/* client_filter.h: the CLIENT subcommands that name other clients, applied to those that Redis cannot see.
 * A client on a shared connection goes by an id of the proxy's, far above any that Redis gives out. */
#pragma once

#include "relay/core/request.h"

struct client_flags {
    char text[4];
};

/* The letters of CLIENT LIST's `flags` that the proxy can tell. */
struct client_flags client_filter_flags(const struct client *client);

/* These take the words of CLIENT LIST or CLIENT KILL. */
bool client_filter_names_ids(struct args args);
/* Whether there is one of the filters that came with Valkey 9. They ask about things in which a connection
 * differs from its clients, so only the proxy may apply them to its own. */
bool client_filter_is_extended(struct args args);
/* Whether the filters pick a client that Redis has not dealt with. It has if it sees a dedicated connection
 * of the client's, and the filters hold for that as they do for the client. */
bool client_filter_picks(const struct request *request, const struct client *client, bool is_seen_by_redis);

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

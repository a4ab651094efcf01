/* cluster.h: relaying to a Cluster. Nothing in this folder runs in front of a standalone server. */
#pragma once

#include "relay/cluster/parts.h"
#include "relay/core/request.h"

/* route.c: sending a command to its slot's node, in an order that redirects cannot upset. */

/* The keys that decide a command's slot, valid until keys are next looked for. */
struct args route_keys(const struct command *command, struct args args);
bool route_is_one_slot(struct args keys);

/* False if a command with these keys and flags could overtake one in the client's queue. */
bool route_may_follow(const struct client *client, struct args keys, bool writes, unsigned flags);

/* Sets the request's slot and node. Returns true if it has taken the request over, to send it in its own way.
 */
bool route_start(struct request *request);
/* The same for a whole transaction, whose keys are of one slot. */
void route_to_keys(struct request *request, struct args keys, bool writes);

/* spread.c: the commands without keys that concern more than one master.
 *
 * The server's command table has tips that say which those are and how their replies merge. A row of
 * serve/table.c overrides them where a server has none, or where the proxy knows better. */

/* False if any one master can serve the command. */
bool spread_start(struct request *request);

/* Sends the command to every master, each time by way of its row. */
void spread_to_masters(struct request *request, parts_merge merge);
/* For CLIENT KILL. */
void spread_start_kill(struct request *request);
/* For DEBUG, which goes to the master of the key that it names, or to all if it switches expiry. */
void spread_start_debug(struct request *request);

/* For SCAN and RANDOMKEY, over the keys of all masters. */
void scan_start(struct request *request);
void scan_start_randomkey(struct request *request);

/* subscriptions.c: subscribing in a Cluster. A published message reaches every node, so a client subscribes
 * on its home node alone. A keyspace notification stays on the node that has the key, so a subscription that
 * may be to those is mirrored on the other masters. So is MONITOR. A shard channel is subscribed to on its
 * slot's node. */

void subscriptions_add_channels(struct request *request);
void subscriptions_add_patterns(struct request *request);
void subscriptions_add_monitor(struct request *request);
/* For UNSUBSCRIBE and PUNSUBSCRIBE. */
void subscriptions_leave(struct request *request);
/* For SUNSUBSCRIBE without a channel. */
void subscriptions_leave_all_shards(struct request *request);
/* Periodic: closes the clients that would miss what a new master has to tell. */
void subscriptions_tend(void);

/* For CLIENT TRACKING and CLIENT CACHING. */
void subscriptions_start_tracking(struct request *request);
void subscriptions_start_caching(struct request *request);
/* Call for the command after CLIENT CACHING NO, once it has its node. */
void subscriptions_use_up_caching(struct request *request);

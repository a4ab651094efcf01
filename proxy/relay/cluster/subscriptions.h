/* subscriptions.h: subscribing in a Cluster. A published message reaches every node, so a client subscribes
 * on its home node alone. A keyspace notification stays on the node that has the key, so a subscription that
 * may be to those is mirrored on the other masters. So is MONITOR. A shard channel is subscribed to on its
 * slot's node. */
#pragma once

#include "relay/core/request.h"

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

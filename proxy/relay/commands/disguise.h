/* disguise.h: what kind of server the proxy says it is. No client may learn of the real nodes, or it would
 * write past the proxy. To a Cluster client the proxy is a Cluster of one master (as_cluster.c), to a
 * Sentinel client both the sentinel and its master (as_sentinel.c), and to any other a standalone server.
 * Replies that describe the server are edited to agree (disguise.c). */
#pragma once

#include "relay/core/request.h"
#include "settings/address.h"

/* The address at which this client is told to find the proxy. Over a Unix socket it may have no host. */
struct address disguise_address(const struct client *client);
/* Whether any client that asks for the slots is given them, and whether this one is. */
bool disguise_has_cluster(void);
bool disguise_offers_cluster(const struct client *client);
/* Whether the client must not see the addresses of Redis and of its other clients. */
bool disguise_hides_addresses(const struct client *client);
void disguise_note_sentinel_client(void);

/* Appends the value of a field of HELLO's or CONFIG GET's reply. */
void disguise_field(const struct client *client, struct slice name, struct slice value, struct buffer *out);
/* Appends a line of INFO's text with its line end, or leaves it out. */
void disguise_info_line(const struct client *client, struct slice line, struct buffer *text);

/* For the rows of ROLE and CONFIG GET, which need no care in front of a standalone server. */
bool disguise_may_apply(struct args args);
void disguise_on_role(struct request *request, struct slice reply);
void disguise_on_config_get(struct request *request, struct slice reply);

/* as_cluster.c */

/* For CLUSTER. Refuses what must not reach a real node, and finishes the request in that case. */
bool as_cluster_prepare(struct request *request);
void as_cluster_on_reply(struct request *request, struct slice reply);
/* For ASKING, READONLY and READWRITE. */
bool as_cluster_prepare_steering(struct request *request);

/* as_sentinel.c */

/* Whether the proxy answers this command as a sentinel, without Redis. */
bool as_sentinel_takes(struct client *client, struct args args);
void as_sentinel_answer(struct request *request);
/* Whether a sentinel would accept a sign-in that Redis has refused. It gives the client no right in Redis. */
bool as_sentinel_accepts(struct credentials credentials, struct slice refusal);
void as_sentinel_write_hello(const struct client *client, struct buffer *out);

/* The id of the node at an address, so that the proxies behind one are one node, across restarts too. */
const char *disguise_node_id(const struct address *address);

/* commands.h: Redis's commands that need care, as the rows of serve/table.c call them. */
#pragma once

#include "base/buffer.h"
#include "relay/core/request.h"
#include "relay/pool/pool.h"

/* handshake.c: the commands that clients send on connecting, served without costing them their shared
 * connection. */

void handshake_start_auth(struct request *request);
void handshake_on_auth(struct request *request, struct slice reply);
void handshake_start_hello(struct request *request);
void handshake_on_hello(struct request *request, struct slice reply);
void handshake_start_select(struct request *request);
void handshake_on_select(struct request *request, struct slice reply);
void handshake_start_reset(struct request *request);
void handshake_on_reset(struct request *request, struct slice reply);
void handshake_start_quit(struct request *request);

/* For the commands that end a long script. A busy Redis refuses SELECT, so their connection is in database 0.
 */
void handshake_start_rescue(struct request *request);
/* Answers a command that may have been sent in another session than the client's. */
void handshake_answer(struct request *request, struct slice reply);

void handshake_on_no_touch(struct request *request, struct slice reply);
void handshake_on_setname(struct request *request, struct slice reply);
void handshake_on_setinfo(struct request *request, struct slice reply);
void handshake_on_getname(struct request *request, struct slice reply);
/* Valkey's CLIENT CAPA. With `redirect` a replica would send the client to the master, past the proxy. */
bool handshake_prepare_capa(struct request *request);

/* CLIENT REPLY. Redis is left replying, so that replies still match commands, and the proxy drops them. */
bool handshake_prepare_reply(struct request *request);
void handshake_on_reply(struct request *request, struct slice reply);

/* transaction.c: MULTI, EXEC and WATCH, for a transaction that does not go as a whole. */

/* Sends a command for Redis to queue. The client gets Redis's answer now; the request waits for EXEC. */
void transaction_queue(struct request *request);
/* Drops what the proxy holds of the client's transaction and watches. */
void transaction_forget(struct client *client);

void transaction_on_multi(struct request *request, struct slice reply);
void transaction_on_watch(struct request *request, struct slice reply);
void transaction_on_unwatch(struct request *request, struct slice reply);
/* For DISCARD, and for a whole transaction that follows a WATCH. */
void transaction_on_end(struct request *request, struct slice reply);
void transaction_start_exec(struct request *request);
void transaction_on_exec(struct request *exec, struct slice reply);

/* blocking.c: commands that block: WAIT, and ending any when its client leaves or the proxy stops. */

/* From now on the proxy is stopping. */
void blocking_stop(void);
/* Does nothing unless the client has left or the proxy is stopping. Call it again until the client is gone.
 */
void blocking_end_waits(struct client *client);

/* For WAIT and WAITAOF. In a Cluster, request->slot must be one that request->node serves. */
void wait_start(struct request *request);

/* pushes.c: what Redis sends unasked on a dedicated connection: messages, invalidations and MONITOR's lines.
 * The proxy's own keys are left out of notifications and invalidations. */

/* Returns whether the frame was a push, or the confirmation that ends a (un)subscribing command. */
bool pushes_take(struct pooled *pooled, struct slice frame);

void pushes_start_monitor(struct request *request);
void pushes_on_monitor(struct request *request, struct slice reply);

/* Whether a channel, or a pattern, is for what each master tells only about its own keys. */
bool notification_may_come_on(struct slice channel);
bool notification_may_match(struct slice pattern);

/* hide.c: leaving the proxy's keys out of replies that list or count keys.
 * The client's own command always runs first, so that Redis checks its rights and words its errors. */

/* Appends an array of keys without the proxy's, and returns how many are left. */
size_t hide_among_keys(struct slice array, struct buffer *out);

void hide_on_keys(struct request *request, struct slice reply);
void hide_on_scan(struct request *request, struct slice reply);
bool hide_prepare_dbsize(struct request *request);
void hide_on_dbsize(struct request *request, struct slice reply);
bool hide_prepare_randomkey(struct request *request);
void hide_on_randomkey(struct request *request, struct slice reply);
void hide_on_info(struct request *request, struct slice reply);

/* client_list.c: the CLIENT subcommands that list or name other clients, applied to those that Redis cannot
 * see. A client on a shared connection goes by an id of the proxy's, far above any that Redis gives out. */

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

/* handshake.h: the commands that clients send on connecting, served without costing them their shared
 * connection. handshake.c explains how. */
#pragma once

#include "relay/core/request.h"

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

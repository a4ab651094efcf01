/* control.h: the proxy's own commands and scripts, sent under its own credentials.
 *
 * Each node has two connections for them, and calls on one connection run in the order they were made. The
 * control connection takes any call. The probe connection is for calls that write nothing and must not wait
 * behind those that do, as under CLIENT PAUSE WRITE. */
#pragma once

#include "base/buffer.h"
#include "resp/value.h"
#include "resp/writer.h"
#include "upstream/own_keys.h"
#include "upstream/topology.h"

/* One of the proxy's Lua scripts, as scripts/embed-lua.sh makes it part of the program.
 *
 *     static struct script example = {.source =
 *     #include "folder/example.lua.h"
 *     };
 *
 * Every script starts with --#include "upstream/prelude.lua". */

struct script {
    /* The text for Redis. Behind its NUL stands the file and line that each of its lines came from. */
    const char *source;
    char sha[41]; /* this and `number` are filled in by script_identify */
    size_t number;
};

/* Gives the script its SHA-1 and a number, counting from 0, unless it has them. */
void script_identify(struct script *script);

/* Appends a script's error text with each of Redis's "user_script:12" replaced by "folder/file.lua:34". */
void script_locate_error(const struct script *script, struct slice error, struct buffer *out);

/* Calls */

struct control_call {
    struct script *script; /* NULL if the words are a plain command */
    /* A call never takes effect in another database, and fails if this one cannot be selected. Changing the
     * database costs a round trip for a plain command on the control connection, and none otherwise. */
    int db;
    struct node *node; /* if set, the call goes there and no redirect is followed */
    bool asking;       /* with `node`: ASKING goes first */
    int slot;          /* else it goes to this slot's node, following MOVED and waiting out TRYAGAIN */
    bool follow_ask;   /* whether to follow ASK too, or to hand it over as an error */
    bool probe;        /* on the probe connection, where it may not write */
    size_t key_count;
    struct words words; /* for a script: its keys, then its arguments */
};

/* Adds one of the proxy's keys, in the call's slot. Keys come before all arguments. */
void control_call_add_own_key(struct control_call *call, enum own_key kind);
void control_call_add_key(struct control_call *call, struct slice key);

/* The reply lives until the callback returns. A lost connection arrives as an error reply like any other;
 * the call may then have run or not, and is not sent again, except a probe that any master can answer. */
typedef void (*control_done)(void *context, const redisReply *reply);

/* Takes the call's words. `done` runs exactly once, and never before this returns; it may be NULL. */
void control_send(struct control_call *call, control_done done, void *context);

/* Whether a reply says that the server lacks the command or forbids it, which no retry will change. */
bool control_is_refused(const redisReply *reply);

/* Encodes a script call as an EVAL for the database that a connection is already in, and takes its words. */
void control_call_encode_eval(struct control_call *call, struct buffer *out);
/* The same as an EVALSHA. The caller deals with NOSCRIPT. */
void control_call_encode_evalsha(struct control_call *call, struct buffer *out);

/* Has the node's probe connection connect anew for its next call, unless it is busy. */
void control_reconnect_probe(struct node *node);
/* Asks the home node whatever this node still owes to probes that any node can answer. */
void control_pass_over(struct node *silent);

/* The Redis user that the control connections are, by password or by certificate. NULL while that is not
 * known, or if the nodes disagree. Valid until the end of the loop turn. */
const char *control_user(void);

/* Encodes the AUTH for a connection's greeting, or nothing without a password. */
void control_encode_auth(const char *user, const char *password, struct buffer *out);
/* The same with the proxy's own credentials. */
void control_encode_sign_in(struct buffer *out);
/* A whole greeting for another connection of the proxy's own: it signs in, and takes the proxy's name. */
void control_encode_greeting(int protocol, struct buffer *out);
struct exchange;
/* connection_send for such a connection. Takes the words. */
void control_send_words(struct connection *connection, struct exchange *exchange, struct words words);

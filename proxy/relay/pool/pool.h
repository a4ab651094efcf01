/* pool.h: the connections to Redis that carry clients' commands.
 *
 * Each session has a pool. For each node it has connections that its clients share, and spares that it lends
 * to one client at a time. A connection knows which session it is in and what has been left on it. It turns
 * dirty when a command that may change either is sent, and clean only on a reply that proves how things
 * stand. A lent connection goes back to the pool of its own session, and only if it is clean; nothing is
 * inferred from its last client. No connection here is ever signed in as the proxy, unless its clients are.
 */
#pragma once

#include "relay/core/request.h"
#include "relay/pool/acl.h"
#include "upstream/connection.h"

/* Scripts and modules' commands have a connection apart, since behind one that runs long nothing else is
 * answered, not even with BUSY. */
enum pooled_use {
    POOLED_SHARED,
    POOLED_SHARED_SLOW,
    POOLED_RETIRED, /* once shared; it closes when its last reply is in */
    POOLED_SPARE,
    POOLED_DEDICATED, /* in its holder's list, and in no pool's */
};

struct pool {
    struct session *session;
    struct pooled *lists[POOLED_DEDICATED]; /* a shared list has at most one for each node */
    struct known_rights rights;
    struct pool *prev, *next;
};

struct subscriptions {
    int64_t channels, patterns, shard_channels;
};

struct pooled {
    struct connection *connection;
    enum pooled_use use;
    struct client *holder;   /* NULL unless it is dedicated */
    struct session *session; /* as last proven */
    unsigned dirt;           /* what commands may have left on it: flags of HANDLING_DIRTIES */

    /* What its holder has done to it. */
    struct subscriptions subscriptions;
    bool monitoring, hiding_script;
    bool named, described;

    int64_t used_us;
    struct deferred_call release;
    struct pooled *prev, *next;
    struct pooled *prev_unheld, *next_unheld;
};

/* `lost` runs when a dedicated connection closes, and `pushed` for each frame on it that could be a push. */
void pools_start(void (*lost)(struct pooled *pooled, const struct connection_failure *failure),
                 bool (*pushed)(struct pooled *pooled, struct slice frame));
/* Closes connections that are not needed, and renews what is known of rights. Call it a few times a second.
 */
void pools_tend(void);
/* If this is Redis's refusal of one more connection, closes up to half of those that are not in use. Returns
 * whether another try may succeed. */
bool pools_close_idle_after(struct slice reply);
/* Whether it is one of the connections that carry clients' commands. */
bool pools_have(const struct connection *connection);

/* The first call for a session starts asking Redis, so it finds nothing granted. */
struct known_rights *pool_rights(struct session *session);

static inline bool pool_may_stamp(struct session *session)
{
    return session->trusted || (pool_rights(session)->granted & RIGHT_STAMP);
}

struct pooled *pool_shared(struct session *session, struct node *node, enum pooled_use use);
/* Has later commands share a new connection in place of this one. */
void pool_retire(struct pooled *pooled);

/* Moves a spare connection, or a new one, to the holder's list. */
struct pooled *pool_lend(struct session *session, struct node *node, struct client *holder);
/* Keeps the connection as a spare if it is clean, and closes it otherwise. */
void pool_take_back(struct pooled *pooled);

/* A reply has proven that a dedicated connection is in this session. */
void pooled_prove_session(struct pooled *pooled, struct session *session);
/* Gives the connection the proxy's name again, in place of a client's. */
void pooled_restore_name(struct pooled *pooled);

/* The auth connections, on which clients' credentials, or their lack of any, are put to Redis.
 * A shared connection proves nothing about a new client, since it outlives a change of password. */

enum auth_as {
    AS_ANYONE,     /* the command signs in, so who the connection was does not matter */
    AS_NEW_CLIENT, /* the connection is first reset to the state of a new one */
};

/* Runs a command alone on an idle connection, and hands the reply to `handler`. Equal questions that wait
 * are asked once. */
void auth_ask(struct request *request, struct slice command, enum auth_as as, reply_handler handler);

/* Asks what waits, leaves a master that has fallen silent, and closes idle connections. Call it a few times a
 * second, and after each health check. */
void auth_tend(void);

/* Whether Redis takes the proxy for a local client, and so would take the proxy's clients for local too. */
bool auth_is_local(void);

/* client.h: one connection from an application.
 *
 * A client's commands become requests, which wait in one queue so that replies leave in order. Whatever lets
 * a client go on (a reply, room in its output, its own end) only wakes it; serve/serve.c then does what has
 * become possible, once in that loop turn. Each state below belongs to one folder, which alone changes it. */
#pragma once

#include "net/stream.h"
#include "relay/core/session.h"
#include "resp/request_framer.h"
#include "settings/address.h"

/* It only moves down this list. */
enum client_state {
    CLIENT_SERVING,
    CLIENT_FINISHING, /* nothing more is read, but what was received is served */
    CLIENT_CLOSING,   /* no further command starts; it closes once its replies have left */
    CLIENT_STRANDED,  /* the same, and its state at Redis is lost, so requests not yet sent must not run */
    CLIENT_CLOSED,    /* its memory goes when its last request is finished */
};

enum auth_state {
    AUTH_UNCHECKED, /* Redis has not yet said whether it needs a password */
    AUTH_NEEDED,    /* it does, and the client has not given one */
    AUTH_SIGNED_IN,
};

/* What the queue holds, which decides what may join it. */
enum pipeline {
    PIPELINE_COMMANDS,
    PIPELINE_SLOW_COMMANDS, /* it began with a script, and the rest followed onto that connection */
    PIPELINE_VERBS,         /* they run on the control connection, so no forwarded command may join */
    PIPELINE_LOOKUP,        /* a question to Redis about the unknown command that comes next */
    PIPELINE_ALONE,         /* nothing may join */
};

enum reply_mode {
    REPLIES_ON,
    REPLIES_OFF,
    REPLIES_SKIP_NEXT,
};

/* The kind of server that the client has shown it is looking for: see commands/disguise.h. */
enum expectation {
    EXPECTS_NOTHING_YET,
    EXPECTS_CLUSTER,
    EXPECTS_SENTINEL,
    EXPECTS_ANY_KIND, /* it tries each, and is best served by a standalone server */
};

enum pinning {
    PIN_NONE,
    PIN_KEPT,            /* it keeps its dedicated connections for good */
    PIN_NO_INLINE_STAMP, /* and a stamp on them could change what its own commands do */
    PIN_TRACKING,        /* and in a Cluster, each of those that it has now tracks its keys */
};

enum transaction_state {
    TRANSACTION_NONE,
    TRANSACTION_OPEN,
    TRANSACTION_REFUSED, /* the proxy refused one of its commands, which Redis does not know yet */
    TRANSACTION_DOOMED,  /* Redis refused one */
};

struct transaction {
    enum transaction_state state;
    bool watching;
    struct node *node;      /* that has its WATCH or MULTI; NULL without either */
    struct request *queued; /* set aside until EXEC */
    size_t length;
    struct placement *placement; /* in a Cluster: see commands/transaction.c */
};

/* In a Cluster. All but `home` is about the requests in the queue: see cluster/route.c. */
struct routing {
    /* It serves commands without keys, and is fixed while the client has a dedicated connection there. */
    struct node *home;
    uint64_t topology_epoch;
    bool has_writes;
    struct claims *claims;
};

struct client {
    struct stream stream;
    struct request_framer framer;
    enum client_state state;
    bool backlogged;  /* there is input that could not start yet */
    bool has_hung_up; /* its end has arrived, behind input that is not being read */
    bool is_waiting;  /* some of its requests are waiting for Redis, and a timer runs for them */

    struct request *queue;
    size_t queued;
    size_t unsent, trailing; /* requests in those states: see request.h */
    struct routing routing;
    enum pipeline pipeline;
    unsigned inline_verbs; /* at the end of the queue */

    /* See "Keeping bounded" below */
    size_t queued_bytes, set_aside_bytes, reply_bytes, usual_reply_size;
    bool throttled;

    enum auth_state auth;
    struct buffer refusal; /* why that could not be checked just now */
    struct session *session;
    struct transaction transaction;
    enum reply_mode reply_mode;
    enum expectation expects;
    struct buffer sentinel_events; /* that it has subscribed to before signing in */
    bool has_written;
    bool no_touch; /* by CLIENT NO-TOUCH, it has asked that its commands do not count as use */
    char *name, *library_name, *library_version;

    struct pooled *dedicated; /* at most one for each node */
    const char *dedicated_for;
    enum pinning pinning;
    /* In a Cluster, while it must hear from every master: topology_arrivals when it began to. Else 0. */
    uint64_t masters_heard;
    bool gets_invalidations; /* of another client's keys */
    bool skips_caching;      /* CLIENT CACHING NO has gone to all masters, and is meant for one */

    bool local;
    uint64_t id;
    char *peer;
    int64_t connected_us, active_us;
    const struct command *last_command;
    struct deferred_call resume, release;
    struct client *prev, *next;
};

/* The caller opens its stream and sets `resume`. */
struct client *client_new(const char *peer, bool local);
/* Frees a closed client without requests or connections, at the end of this turn. */
void client_free(struct client *client);
/* The first of all open clients, and of the closed ones that are not yet freed. Both are linked by `next`. */
struct client *client_first(void);
struct client *client_first_closed(void);

/* Has the client go on, at the end of this turn, with whatever has become possible. */
static inline void client_wake(struct client *client)
{
    loop_defer(&client->resume, PHASE_WORK);
}

/* Moves it on to one of the states between serving and closed, unless it is past that. */
void client_wind_down(struct client *client, enum client_state state);
void client_close(struct client *client, const char *reason);

static inline bool client_has_left(const struct client *client)
{
    return client->state == CLIENT_CLOSED || client->stream.at_end || client->has_hung_up;
}

static inline bool client_is_in_transaction(const struct client *client)
{
    return client->transaction.state != TRANSACTION_NONE;
}

bool client_is_on_unix_socket(const struct client *client);
/* Writes the address that the client connected to, and returns it. */
const char *client_local_address(const struct client *client, char text[ADDRESS_TEXT_SIZE]);

/* Keeping bounded what the proxy holds for a client.
 *
 * That is its unread input, its requests with their records and argument tables (in the queue, or set aside
 * in a transaction), what its verbs work with, replies that wait for earlier ones, and its unsent output. A
 * client is slowed down where that harms nobody else, and is closed where it would. */

enum {
    MOST_QUEUED = 1024,
    MOST_QUEUED_BYTES = 4 << 20,
    /* Replies arrive whether or not the client reads, so the larger they are, the fewer are asked for. */
    MOST_EXPECTED_BYTES = 16 << 20,
    FIRST_GUESS_OF_REPLY_SIZE = 128 << 10,
    MODEST_SIZE = 256 << 10, /* what a verb may take however short memory is */
    OUTPUT_LOW = 1 << 20,    /* above this, no further command is started */
    OUTPUT_HIGH = 8 << 20,   /* above this, connections are paused if they can be */
};

/* Whether there is room for another request. */
static inline bool memory_has_room(const struct client *client)
{
    return client->queued < MOST_QUEUED && client->queued_bytes < MOST_QUEUED_BYTES &&
           client->queued * client->usual_reply_size < MOST_EXPECTED_BYTES &&
           stream_unsent(&client->stream) < OUTPUT_LOW;
}

/* The estimate rises at once and falls slowly. */
static inline void memory_note_reply(struct client *client, size_t size)
{
    size_t fading = client->usual_reply_size - client->usual_reply_size / 8;
    client->usual_reply_size = size > fading ? size : fading;
}

/* The replies that the client has not read yet. */
static inline size_t memory_backlog(const struct client *client)
{
    return stream_unsent(&client->stream) + client->reply_bytes;
}

/* What counts against total-buffer-limit: all buffers, and the records of requests. */
size_t memory_in_use(void);
struct request_limits memory_request_limits(const struct client *client);

/* Call with what is left after taking the client's input. */
void memory_check_input(struct client *client, size_t unconsumed);
/* Closes the client that holds the most, if total-buffer-limit is exceeded. */
void memory_check_total(void);
/* Whether so much of an unfinished reply may be held. If not, the client has been closed. */
bool memory_may_hold(struct client *client, size_t size);
/* Whether a verb may take so much more. */
bool memory_has_spare(const struct client *client, size_t size);
/* Call when the proxy itself has made a reply of this size. The client may be closed. */
void memory_check_own_reply(struct client *client, size_t size);
void memory_drop(struct client *client, const char *setting);

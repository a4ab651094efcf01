/* request.h: one command, from the moment it is framed until its reply is in the client's output.
 *
 * A client's requests wait in one queue. Replies go out in request order, so a finished request waits for
 * earlier ones. request_move is the only way from one state to another:
 *
 *   HANDLING ─► CHECKING ─► STAMPING ─► READY ─► SENT ─► RESTAMPING ─► HANDLING ─► DONE
 *    │    │                              ▲        │
 *    │    └─► TRAILING ─► SENT           └ PAUSED ┘ after a redirect
 *    ├─► SET_ASIDE, from its QUEUED to its element of EXEC's reply
 *    └─► WAITING ─► HANDLING, while Redis is away; also after a failure to check, stamp or connect
 *
 * A request skips the states that it does not need: most go HANDLING, SENT, HANDLING, DONE. */
#pragma once

#include "base/gather.h"
#include "relay/core/client.h"
#include "relay/core/handling.h"
#include "resp/value.h"
#include "resp/writer.h"
#include "stamp/stamp.h"
#include "upstream/commands.h"
#include "upstream/redirect.h"
#include "upstream/topology.h"

enum request_state {
    REQUEST_HANDLING, /* a handler has it, and will finish or forward it */
    /* In these five it counts as unsent, and the client's later requests are not sent before it. */
    REQUEST_WAITING,  /* Redis is away: see forward/outage.c */
    REQUEST_PAUSED,   /* Redis did not run it, and is given a moment before it is asked again */
    REQUEST_CHECKING, /* Redis is asked whether the user may make this write */
    REQUEST_STAMPING, /* the control connection makes its stamp, or room for it */
    REQUEST_READY,

    REQUEST_TRAILING,   /* it waits for the replies to earlier requests, and holds back nothing */
    REQUEST_SENT,       /* it waits on `pooled` */
    REQUEST_RESTAMPING, /* its reply is held back until its stamp is certain */
    REQUEST_SET_ASIDE,  /* it is in no queue, and waits for EXEC */
    REQUEST_DONE,
};

enum stamping {
    STAMPING_NONE,    /* it writes no key */
    STAMPING_INLINE,  /* on its own connection, just ahead of it */
    STAMPING_AHEAD,   /* on the control connection, before it is sent */
    STAMPING_REFUSED, /* it has no stamp and so must not run; `reply` holds the reason */
};

struct request {
    struct client *client;
    struct args args; /* these and `frame` borrow the client's input until request_keep */
    int db;
    int protocol;
    struct buffer reply;
    void *context; /* for the handler */

    /* The rest is the relay's own. */
    enum request_state state;
    struct slice frame;      /* for a whole transaction, all from MULTI through EXEC */
    struct command *command; /* NULL for the relay's own helpers */
    const struct handling *handling;
    unsigned flags;
    reply_handler on_reply;
    reply_handler resume;                                        /* while it is waiting */
    void (*finished)(struct request *request);                   /* set for a part of a larger request */
    void (*script_done)(void *context, const redisReply *reply); /* of a verb that runs inline */
    void (*interrupt)(struct request *request); /* ends its wait, if the client leaves or the proxy stops */
    enum stamping stamping;
    bool silent;     /* its reply is dropped */
    bool is_cut_off; /* because its client is closed after an earlier one */
    bool answered;   /* Redis has begun to reply, so later pushes stand behind it */
    bool was_queued; /* it runs, or ran, as part of a transaction */
    bool dedicated;  /* it was sent on a connection of the client's own */
    bool asking;     /* ASKING goes before it */
    unsigned tries, confirmations;
    int slot;
    struct node *node;
    struct session *session; /* if set, a reference to the session that it uses in place of the client's */
    struct pooled *pooled;   /* from when it is sent until its reply handler returns */
    size_t size;             /* what it is charged to its client for, without the reply */
    size_t held;             /* the part of that which its handler has declared */
    size_t reply_size, reply_charged;
    int64_t started_us;
    struct buffer kept, rewritten;
    struct buffer excerpt; /* for the observer */
    struct buffer given;   /* a verb's arguments: see verb/arguments.h */
    size_t short_frame_size;
    struct gather gather;
    struct redirect redirect;
    struct stamp_ticket stamp;
    struct memory_claim claim;
    struct exchange exchange;
    struct request *prev, *next;
    char short_frame[160]; /* for the observer too. It is last, since it alone does not start zeroed */
};

/* Says that request->reply is whole. The request may be freed before this returns. */
void request_finish(struct request *request);
/* Finishes with an error in place of any reply so far. The message starts with its code. */
void request_fail(struct request *request, const char *format, ...) PRINTF_LIKE(2);
/* Whether the client has been closed, so that no reply can reach it. */
bool request_is_abandoned(const struct request *request);
/* Whether long work for the client should stop. As for Redis, a client that ends its output has left. */
bool request_client_has_left(const struct request *request);

/* Call before each step of work that grows with the data. `size` is all that the handler holds, or is about
 * to fetch, besides request->reply. It replaces the size given before, and counts towards the buffer limits
 * until the request is finished. False means that there is no room for it: a handler that pages then finishes
 * with the page so far, and any other with request_fail_for_memory. Up to MODEST_SIZE is always granted. */
MUST_CHECK bool request_may_hold(struct request *request, size_t size);
void request_fail_for_memory(struct request *request);

/* For the relay */

/* A request at the end of the client's queue. Until it is finished, the client is not freed. */
struct request *request_new(struct client *client, struct slice frame);
/* A silent request for a command of the relay's own, to the same node as `parent`, which is its context.
 * Pass it to forward_request. */
struct request *request_new_helper(struct request *parent, struct slice frame, reply_handler on_reply);

#define TO(state) (1U << REQUEST_##state)

static inline void request_move(struct request *request, enum request_state state)
{
    enum {
        UNSENT = TO(WAITING) | TO(PAUSED) | TO(CHECKING) | TO(STAMPING) | TO(READY),
    };
    static const unsigned may_go[] = {
        [REQUEST_HANDLING] = UNSENT | TO(TRAILING) | TO(SENT) | TO(RESTAMPING) | TO(SET_ASIDE) | TO(DONE),
        [REQUEST_WAITING] = TO(HANDLING),
        [REQUEST_PAUSED] = TO(CHECKING) | TO(READY) | TO(HANDLING),
        [REQUEST_CHECKING] = TO(STAMPING) | TO(READY) | TO(WAITING),
        [REQUEST_STAMPING] = TO(CHECKING) | TO(READY) | TO(WAITING),
        [REQUEST_READY] = TO(SENT) | TO(HANDLING),
        [REQUEST_TRAILING] = TO(SENT) | TO(HANDLING),
        [REQUEST_SENT] = TO(HANDLING),
        [REQUEST_RESTAMPING] = TO(HANDLING),
        [REQUEST_SET_ASIDE] = TO(HANDLING),
        [REQUEST_DONE] = 0,
    };
    struct client *client = request->client;
    assert(may_go[request->state] >> state & 1);
    client->unsent += (size_t)(UNSENT >> state & 1) - (UNSENT >> request->state & 1);
    client->trailing += (size_t)(state == REQUEST_TRAILING) - (request->state == REQUEST_TRAILING);
    request->state = state;
}

#undef TO

static inline struct session *request_session(const struct request *request)
{
    return request->session ? request->session : request->client->session;
}

static inline bool request_is_whole_transaction(const struct request *request)
{
    return request->exchange.extra_replies > 0 && request->args.count == 0;
}

/* Copies the frame and the arguments, so that they outlive the client's input. */
void request_keep(struct request *request);
/* Replaces the frame that is sent, and takes `command`. The arguments stay. */
void request_rewrite(struct request *request, struct buffer *command);
void request_rewrite_as(struct request *request, struct words *words);

/* Passes on a part of the reply, without a copy if nothing stands before it. */
void request_deliver(struct request *request, struct slice bytes);
/* Passes on the reply and finishes. */
void request_answer(struct request *request, struct slice reply);
/* Hands a reply to the request's reply handler, or without one to the client. */
static inline void request_take_reply(struct request *request, struct slice reply)
{
    (request->on_reply ? request->on_reply : request_answer)(request, reply);
}

/* Closes the client after this request. Later ones are not sent and get no reply, so that none can be taken
 * for the reply to another. */
void request_hang_up(struct request *request);
/* Does that, and appends the error for a command that was not sent. Libraries retry it, as they would a
 * refused connection. */
void request_cannot_reach(struct request *request, struct slice reason, struct buffer *out);

/* Takes the request out of its client's queue, and returns a new one that stands in its place. */
struct request *request_set_aside(struct request *request);
/* Puts it back, at the end. */
void request_requeue(struct request *request);

/* Sends the client a push, behind the replies that Redis sent before it. */
void request_push(struct client *client, struct slice frame);

/* Told of each client's command as it ends, and how long it took unless it may have blocked. May be NULL. */
extern void (*request_observer)(struct request *request, int64_t duration_us);
/* What all requests take besides their buffers. */
/* Told of each of Redis's commands that a signed-in client is about to run, with the database that it will
 * run in. For a queued command that is at EXEC. The words last only for the call. May be NULL. */
extern void (*request_use_observer)(const struct client *client, int db, const struct command *command,
                                    struct args args);
size_t request_record_bytes(void);

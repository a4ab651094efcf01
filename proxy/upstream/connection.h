/* connection.h: one pipelined connection to a server. Replies match exchanges by order alone, so a connection
 * whose place in the reply stream is in doubt is closed. A connection never reconnects and never sends
 * anything twice. */
#pragma once

#include "net/stream.h"
#include "resp/reply_framer.h"
#include "upstream/node.h"

struct connection_failure {
    const char *reason;
    bool maybe_ran;       /* commands had been sent, so their outcome is unknown */
    struct slice refusal; /* the server's error reply to the greeting, if that was the cause */
};

struct connection;
struct exchange;

/* One of `replied` and `failed` runs, never before connection_send returns. Either may free the exchange. */
struct exchange_handlers {
    void (*replied)(struct exchange *exchange, struct slice reply);
    void (*failed)(struct exchange *exchange, const struct connection_failure *failure);
    /* Takes the start of a reply that is still arriving, for an exchange that `takes_pieces`. */
    void (*piece)(struct exchange *exchange, struct slice bytes);
    /* May be NULL. Asked while a large reply is being kept: whether the exchange takes pieces after all. */
    bool (*outgrown)(struct exchange *exchange, size_t size);
};

/* A command awaiting its reply. Embedded in its owner. */
struct exchange {
    const struct exchange_handlers *handlers;
    struct exchange *next;
    uint32_t extra_replies; /* for several commands sent as one, whose replies are handed over together */
    bool takes_pieces;
    bool opens_array; /* of an array, only the header is its reply: connection_expect takes the elements */
};

/* A place in line for a command that is written last, once those behind it are known. */
struct placeholder {
    struct exchange exchange;
    void (*write)(struct placeholder *placeholder, struct buffer *out);
    /* May be NULL. Asked at the end of a turn while earlier commands are unanswered: whether to wait for
     * more. */
    bool (*stays_open)(struct placeholder *placeholder, const struct connection *connection);
};

struct connection_handlers {
    /* Runs once, before the connection's exchanges fail. The connection is freed at the end of the turn. */
    void (*closed)(struct connection *connection, const struct connection_failure *failure);
    /* May be NULL. Sees each frame that could be a push, and returns whether it took it. */
    bool (*pushed)(struct connection *connection, struct slice frame);
};

enum connection_state {
    CONNECTION_DIALLING, /* commands wait in `waiting` */
    CONNECTION_GREETING, /* they still wait, since they must not run if the greeting is refused */
    CONNECTION_READY,
    CONNECTION_CLOSED,
};

struct connection {
    struct node *node;
    enum connection_state state;
    const struct connection_handlers *handlers;
    void *owner;
    int64_t server_id; /* as CLIENT ID would give it, once a HELLO has been answered */
    int64_t number;    /* its place among the node's `connects`, from 1; 0 while it dials */

    /* The owner may set these at any time. */
    bool is_dedicated;   /* it has one client's state, so upkeep may send nothing on it */
    bool is_blocking;    /* replies may take for ever */
    bool expects_pushes; /* any frame may be a push, not only RESP3's */
    bool tunnel;         /* input is no longer framed: all of it goes to `pushed` */

    struct exchange *first, *last;
    int64_t active_us; /* when bytes last moved, or the wait for a reply began */

    struct stream stream;
    struct dial *dial;
    struct buffer greeting; /* commands not yet sent */
    struct buffer waiting;  /* commands given before the connection was ready */
    struct buffer gathered; /* commands behind the placeholder */
    struct placeholder *placeholder;
    bool was_answered, ending, condemned;
    struct reply_framer framer;
    bool in_frame;  /* `framer` has seen a part of the first reply */
    bool whole;     /* that reply is kept until it is whole */
    size_t scanned; /* how much of what is kept `framer` has seen */
    struct deferred_call start, seal, release;
    struct connection *prev, *next; /* in the node's list */
};

/* Takes `greeting`: commands that go first, one at a time. An error reply to one closes the connection. */
struct connection *connection_open(struct node *node, struct buffer *greeting,
                                   const struct connection_handlers *handlers, void *owner);
void connection_close(struct connection *connection, const char *reason);
/* Closes it, and counts and logs that as a fault. */
void connection_fail(struct connection *connection, const char *reason);
void connection_close_all(struct node *node, const char *reason);

/* Borrows the exchange until a handler runs. Not on a closed connection. */
void connection_send(struct connection *connection, struct exchange *exchange, struct slice command);
/* Sends a command whose reply nobody needs. */
void connection_send_ignored(struct connection *connection, struct slice command);
/* The two halves of connection_send, for replies without a command and commands without a reply. */
void connection_expect(struct connection *connection, struct exchange *exchange);
void connection_write(struct connection *connection, struct slice command);

/* Holds the next place in line until connection_seal, or until the end of the turn. */
void connection_reserve(struct connection *connection, struct placeholder *placeholder);
void connection_seal(struct connection *connection);

/* Sets `server_id` if the reply is HELLO's. */
void connection_learn_id(struct connection *connection, struct slice reply);

/* For a `pushed` handler: makes the frame the reply of the first exchange. */
void connection_answer(struct connection *connection, struct slice reply);

/* Half-closes the connection, after all that was given to it. */
void connection_end_output(struct connection *connection);

/* Appends an error reply that tells of this failure. */
void connection_failure_reply(const struct connection_failure *failure, struct buffer *out);

enum connection_error {
    CONNECTION_ERROR_NONE,
    CONNECTION_ERROR_UNREACHABLE, /* the command was not sent */
    CONNECTION_ERROR_LOST,        /* it may have run */
};

/* Whether an error's text is such a reply. If so, it also sets `reason`. */
enum connection_error connection_error_of(struct slice text, struct slice *reason);

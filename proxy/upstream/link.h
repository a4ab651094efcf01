/* link.h: one pipelined connection to a server. Replies match exchanges by order alone, so a link whose place
 * in the reply stream is in doubt is closed. A link never reconnects and never sends anything twice. */
#pragma once

#include "net/stream.h"
#include "resp/reply_framer.h"
#include "upstream/node.h"

struct link_failure {
    const char *reason;
    bool maybe_ran;       /* commands had been sent, so their outcome is unknown */
    struct slice refusal; /* the server's error reply to the greeting, if that was the cause */
};

struct exchange;

/* One of `replied` and `failed` runs, never before link_send returns. Either may free the exchange. */
struct exchange_handlers {
    void (*replied)(struct exchange *exchange, struct slice reply);
    void (*failed)(struct exchange *exchange, const struct link_failure *failure);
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
    bool opens_array; /* of an array, only the header is its reply: link_expect takes the elements */
};

/* A place in line for a command that is written last, once those behind it are known. */
struct placeholder {
    struct exchange exchange;
    void (*write)(struct placeholder *placeholder, struct buffer *out);
};

struct link;

struct link_handlers {
    /* Runs once, before the link's exchanges fail. The link is freed at the end of the turn. */
    void (*closed)(struct link *link, const struct link_failure *failure);
    /* May be NULL. Sees each frame that could be a push, and returns whether it took it. */
    bool (*pushed)(struct link *link, struct slice frame);
};

enum link_state {
    LINK_DIALLING, /* commands wait in `waiting` */
    LINK_GREETING, /* they still wait, since they must not run if the greeting is refused */
    LINK_READY,
    LINK_CLOSED,
};

struct link {
    struct node *node;
    enum link_state state;
    const struct link_handlers *handlers;
    void *owner;
    int64_t server_id; /* as CLIENT ID would give it, if the greeting had a HELLO */

    /* The owner may set these at any time. */
    bool is_private;     /* it has one client's state, so upkeep may send nothing on it */
    bool patient;        /* replies may take for ever */
    bool expects_pushes; /* any frame may be a push, not only RESP3's */
    bool tunnel;         /* input is no longer framed: all of it goes to `pushed` */

    struct exchange *first, *last;
    int64_t active_us; /* when bytes last moved, or the wait for a reply began */

    struct stream stream;
    struct dial *dial;
    struct buffer greeting; /* commands not yet sent */
    struct buffer waiting;  /* commands given before the link was ready */
    struct buffer gathered; /* commands behind the placeholder */
    struct placeholder *placeholder;
    bool ending, condemned;
    struct reply_framer framer;
    bool in_frame;  /* `framer` has seen a part of the first reply */
    bool whole;     /* that reply is kept until it is whole */
    size_t scanned; /* how much of what is kept `framer` has seen */
    struct chore start, seal, release;
    struct link *prev, *next; /* in the node's list */
};

/* Takes `greeting`: commands to send one at a time before all others. An error reply closes the link. */
struct link *link_open(struct node *node, struct buffer *greeting, const struct link_handlers *handlers,
                       void *owner);
void link_close(struct link *link, const char *reason);
/* Closes it, and counts and logs that as a fault. */
void link_fail(struct link *link, const char *reason);
void link_close_all(struct node *node, const char *reason);

/* Borrows the exchange until a handler runs. Not on a closed link. */
void link_send(struct link *link, struct exchange *exchange, struct slice command);
/* Sends a command whose reply nobody needs. */
void link_send_ignored(struct link *link, struct slice command);
/* The two halves of link_send, for replies without a command and commands without a reply. */
void link_expect(struct link *link, struct exchange *exchange);
void link_write(struct link *link, struct slice command);

/* Holds the next place in line until link_seal, or until the end of the turn. */
void link_reserve(struct link *link, struct placeholder *placeholder);
void link_seal(struct link *link);

/* For a `pushed` handler: makes the frame the reply of the first exchange. */
void link_answer(struct link *link, struct slice reply);

/* Half-closes the connection, after all that was given to it. */
void link_end_output(struct link *link);

/* Appends an error reply that tells a client of this failure. */
void link_failure_reply(const struct link_failure *failure, struct buffer *out);

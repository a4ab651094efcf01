/* batch.h: the writes that are stamped together, the commands that do it, and what their replies mean. */
#pragma once

#include "upstream/connection.h"
#include "upstream/control.h"

/* Keys of one write. A write to keys of both kinds has two of these. */
struct stamp_batch_write {
    uint32_t key_count;
    int slot;
    bool exempt; /* its keys match no-stamp, and lose their stamps */
    size_t size; /* of its keys in batch->keys */
};

enum stamp_purpose {
    STAMP_AHEAD, /* of the writes */
    STAMP_AGAIN, /* after the writes, so only keys that exist need a stamp */
    STAMP_CHECK, /* the same, and only if their stamp has gone */
};

enum stamp_batch_state {
    BATCH_GATHERING,
    BATCH_SENT,
    BATCH_STAMPED,
    BATCH_FAILED,
};

/* Writes share a batch on the control connection if they agree in all of this. */
struct stamp_batch_kind {
    int db;
    int slot; /* NO_SLOT for an inline batch, whose writes each have their own */
    enum stamp_purpose purpose;
};

struct stamp_batch {
    enum stamp_batch_state state;
    struct stamp_batch_kind kind;
    struct words keys;
    struct buffer writes; /* struct stamp_batch_write */
    size_t exempt_writes;
    bool has_multi_key_write; /* that is not exempt */
    struct words pins;        /* from pins_take */
    struct node *node;
    bool has_short_script;

    int references;
    int64_t opened_us, sent_us, answered_us;
    uint64_t flushes_before;
    struct placeholder placeholder; /* if it is inline */
    struct connection *connection;  /* if it is inline; valid until it is sealed */
    struct trailer *trailer;        /* the command that records its writes in the change feed, if any */
    struct stamp_ticket *waiting;   /* if it is not */
};

static inline size_t stamp_batch_write_count(const struct stamp_batch *batch)
{
    return buffer_size(&batch->writes) / sizeof(struct stamp_batch_write);
}

static inline const struct stamp_batch_write *stamp_batch_write_at(const struct stamp_batch *batch,
                                                                   size_t index)
{
    return (const struct stamp_batch_write *)(const void *)batch->writes.block + index;
}

/* Whether the key matches no-stamp. */
bool stamp_is_exempt(struct slice key);

void stamp_batch_add(struct stamp_batch *batch, int slot, struct args keys);
void stamp_batch_add_encoded(struct stamp_batch *batch, const struct stamp_batch_write *write,
                             const char *keys);

/* The batch as commands for a client's connection. Returns how many. */
uint32_t stamp_batch_encode_inline(struct stamp_batch *batch, struct buffer *out);
/* The batch as a call on the control connection. */
struct control_call stamp_batch_control_call(struct stamp_batch *batch);

/* A placeholder's `stays_open`. */
bool stamp_batch_stays_open(struct placeholder *placeholder, const struct connection *connection);

/* These set the batch's state. */
void stamp_batch_take_inline_replies(struct stamp_batch *batch, struct slice replies);
void stamp_batch_take_control_reply(struct stamp_batch *batch, const redisReply *reply);

/* Whether this is the text of a script that is sent inline. */
bool stamp_batch_is_script(struct slice source);

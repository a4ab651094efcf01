/* batch.h: the writes that one script stamps, and that script's arguments. */
#pragma once

#include "upstream/link.h"
#include "upstream/own.h"

struct batch_write {
    uint32_t key_count;
    int slot;
    size_t size; /* of its keys in batch->keys */
};

enum batch_state {
    BATCH_PENDING,
    BATCH_STAMPED,
    BATCH_PARTIAL, /* memory was full, so only keys that existed were stamped */
    BATCH_FAILED,
};

struct batch {
    enum batch_state state;
    int db;
    int slot;              /* of all its writes, unless it rides on a client's link */
    bool after_the_writes; /* so only keys that exist need a stamp */
    struct words keys;
    struct buffer writes; /* struct batch_write */

    int references;
    int64_t opened_us, answered_us;
    uint64_t flushes_before;
    struct placeholder placeholder; /* if it rides */
    struct stamp_ticket *waiting;   /* if it does not */
    struct batch *next;
};

static inline size_t batch_write_count(const struct batch *batch)
{
    return buffer_size(&batch->writes) / sizeof(struct batch_write);
}

static inline const struct batch_write *batch_write_at(const struct batch *batch, size_t index)
{
    return (const struct batch_write *)(const void *)batch->writes.block + index;
}

void batch_add(struct batch *batch, int slot, struct args keys);
void batch_add_encoded(struct batch *batch, const struct batch_write *write, const char *keys);

/* The script as an EVAL, for a client's link. `careful` chooses the one that copes with full memory. */
void batch_encode_eval(const struct batch *batch, bool careful, struct buffer *out);
/* The script as a call on the proxy's own line. */
struct own_call batch_own_call(const struct batch *batch);

/* Whether this is the text of a script that batch_encode_eval sends. */
bool batch_is_script(struct slice source);

#include "timeouts/batch.h"

#include "base/loop.h"
#include "timeouts/dispatcher.h"

#include <stdlib.h>

/* About a millisecond of Redis's time. */
enum {
    BATCH_ROWS = 100,
    BATCH_BYTES = 256 * 1024,
};

struct batch {
    struct partition *partition;
    const char *action;
    struct own_call call;
    size_t count;
    struct {
        own_done done;
        void *context;
    } rows[BATCH_ROWS];
};

struct own_call batch_call(struct partition_key where)
{
    static struct script script = {.source =
#include "timeouts/actions.lua.h"
    };
    return partition_call(&script, where);
}

static void answered(void *context, const redisReply *reply)
{
    struct batch *batch = context;
    if (!value_is_error(reply))
        dispatcher_expect(batch->partition, value_integer(value_at(reply, 0)));
    for (size_t i = 0; i < batch->count; i++)
        batch->rows[i].done(batch->rows[i].context, value_is_error(reply) ? reply : value_at(reply, i + 1));
    free(batch);
}

void batch_send(struct partition *partition)
{
    struct batch *batch = partition->batch;
    partition->batch = NULL;
    if (batch)
        own_send(&batch->call, answered, batch);
}

static void send_all(struct chore *chore)
{
    (void)chore;
    for (struct partition *partition = partition_first(); partition; partition = partition->hh.next)
        batch_send(partition);
}

static bool has_room(const struct batch *batch, const char *action)
{
    return batch && strcmp(batch->action, action) == 0 && batch->count < BATCH_ROWS &&
           buffer_size(&batch->call.words.encoded) < BATCH_BYTES;
}

static struct batch *open_batch(struct partition *partition, const char *action)
{
    static struct chore end_of_turn = {.run = send_all};
    loop_defer(&end_of_turn, PHASE_WORK);
    struct batch *batch = alloc_zeroed(sizeof *batch);
    batch->partition = partition;
    batch->action = action;
    batch->call = batch_call(partition->key);
    words_add_text(&batch->call.words, action);
    return batch;
}

struct words *batch_add_row(struct partition *partition, const char *action, own_done done, void *context)
{
    if (!has_room(partition->batch, action)) {
        batch_send(partition);
        partition->batch = open_batch(partition, action);
    }
    struct batch *batch = partition->batch;
    batch->rows[batch->count].done = done;
    batch->rows[batch->count++].context = context;
    return &batch->call.words;
}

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
    struct own_call call;
    size_t count;
    struct {
        own_done done;
        void *context;
    } rows[BATCH_ROWS];
};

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

static bool has_room(const struct batch *batch, const struct script *script)
{
    return batch && batch->call.script == script && batch->count < BATCH_ROWS &&
           buffer_size(&batch->call.words.encoded) < BATCH_BYTES;
}

struct words *batch_add_row(struct partition *partition, struct script *script, own_done done, void *context)
{
    static struct chore end_of_turn = {.run = send_all};
    if (!has_room(partition->batch, script)) {
        batch_send(partition);
        partition->batch = alloc_zeroed(sizeof *partition->batch);
        partition->batch->partition = partition;
        partition->batch->call = partition_call(script, partition->key);
        loop_defer(&end_of_turn, PHASE_WORK);
    }
    struct batch *batch = partition->batch;
    batch->rows[batch->count].done = done;
    batch->rows[batch->count++].context = context;
    return &batch->call.words;
}

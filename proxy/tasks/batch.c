#include "tasks/batch.h"

#include "base/loop.h"
#include "tasks/dispatcher.h"

#include <stdlib.h>
#include <utlist.h>

/* About a millisecond of Redis's time. */
enum {
    BATCH_ROWS = 100,
    BATCH_BYTES = 256 * 1024,
};

struct task_batch {
    struct partition *partition;
    const char *action;
    struct control_call call;
    size_t count;
    struct {
        control_done done;
        void *context;
    } rows[BATCH_ROWS];
    struct task_batch *prev, *next;
};

struct control_call task_batch_call(struct partition_key where)
{
    static struct script script = {.source =
#include "tasks/actions.lua.h"
    };
    return partition_call(&script, where);
}

static void send_where_idle(struct deferred_call *call)
{
    (void)call;
    for (struct partition *partition = partition_first(); partition; partition = partition->hh.next)
        if (partition->batches_unanswered == 0)
            task_batch_send(partition);
}

static struct deferred_call end_of_turn = {.run = send_where_idle};

static void answered(void *context, const redisReply *reply)
{
    struct task_batch *batch = context;
    batch->partition->batches_unanswered--;
    loop_defer(&end_of_turn, PHASE_WORK);
    if (!value_is_error(reply))
        dispatcher_take_news(batch->partition, value_at(reply, 0));
    for (size_t i = 0; i < batch->count; i++)
        batch->rows[i].done(batch->rows[i].context, value_is_error(reply) ? reply : value_at(reply, i + 1));
    free(batch);
}

void task_batch_send(struct partition *partition)
{
    struct task_batch *batch = partition->batches;
    if (!batch)
        return;
    DL_DELETE(partition->batches, batch);
    partition->batches_unanswered++;
    control_send(&batch->call, answered, batch);
}

static bool has_room(const struct task_batch *batch, const char *action)
{
    return strcmp(batch->action, action) == 0 && batch->count < BATCH_ROWS &&
           buffer_size(&batch->call.words.encoded) < BATCH_BYTES;
}

static void open_batch(struct partition *partition, const char *action)
{
    if (!topology_is_cluster())
        task_batch_send(partition);
    loop_defer(&end_of_turn, PHASE_WORK);
    struct task_batch *batch = alloc_zeroed(sizeof *batch);
    batch->partition = partition;
    batch->action = action;
    batch->call = task_batch_call(partition->key);
    words_add_text(&batch->call.words, action);
    DL_APPEND(partition->batches, batch);
}

struct words *task_batch_add_row(struct partition *partition, const char *action, control_done done,
                                 void *context)
{
    if (!partition->batches || !has_room(partition->batches->prev, action))
        open_batch(partition, action);
    struct task_batch *last = partition->batches->prev;
    last->rows[last->count].done = done;
    last->rows[last->count++].context = context;
    return &last->call.words;
}

#include "tasks/bulk.h"

#include "tasks/batch.h"
#include "tasks/pack.h"
#include "tasks/search.h"
#include "tasks/stats.h"

static void cancelled(void *context, const redisReply *result)
{
    timeout_stats.cancelled += (uint64_t)value_integer(result);
    search_take_result(context, result);
}

static void act_on(struct search *search, const struct found_task *task, const char *action,
                   control_done done)
{
    struct buffer values = {0};
    /* No user and no checked target: the target that follows is a stricter check than that of rows.lua. */
    pack_nil(&values);
    pack_nil(&values);
    pack_bytes(&values, buffer_slice(&task->target));
    if (search->state)
        pack_bytes(&values, slice_of(search->state));
    gather_expect(&search->step);
    struct partition *partition = partition_of_task(search->request->db, buffer_slice(&task->id));
    struct words *row = task_batch_add_row(partition, action, done, search);
    words_add(row, buffer_slice(&task->id));
    words_add(row, buffer_slice(&values));
    buffer_free(&values);
}

static void cancel(struct search *search, struct found_task *task)
{
    act_on(search, task, "cancel", cancelled);
}

static void requeue(struct search *search, struct found_task *task)
{
    act_on(search, task, "requeue", search_take_result);
}

void timeout_cancel_all(struct request *request)
{
    static const struct search_kind kind = {.take = cancel};
    search_start(request, &kind);
}

void timeout_requeue_all(struct request *request)
{
    static const struct search_kind kind = {.default_state = "dead", .take = requeue};
    search_start(request, &kind);
}

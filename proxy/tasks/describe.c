#include "tasks/describe.h"

#include <stdlib.h>
#include <utlist.h>

void describe_task(struct buffer *out, int protocol, const redisReply *id, const redisReply *description)
{
    resp_map(out, protocol, value_count(description) / 2 + (id != NULL));
    if (id) {
        resp_bulk_text(out, "id");
        resp_bulk(out, value_bytes(id));
    }
    for (size_t i = 0; i < value_count(description); i++) {
        const redisReply *value = value_at(description, i);
        if (value->type == REDIS_REPLY_INTEGER)
            resp_integer(out, value->integer);
        else if (value->type == REDIS_REPLY_NIL)
            resp_null(out, protocol);
        else
            resp_bulk(out, value_bytes(value));
    }
}

void found_tasks_append(struct found_task **list, const redisReply *page, int protocol)
{
    for (size_t i = 0; i < value_count(page); i++) {
        const redisReply *row = value_at(page, i);
        struct found_task *task = alloc_zeroed(sizeof *task);
        task->score = value_integer(value_at(row, 0));
        buffer_append(&task->id, value_bytes(value_at(row, 1)));
        buffer_append(&task->target, value_bytes(value_at(row, 2)));
        if (value_count(value_at(row, 3)) > 0)
            describe_task(&task->shown, protocol, value_at(row, 1), value_at(row, 3));
        DL_APPEND(*list, task);
    }
}

void found_tasks_drop_first(struct found_task **list)
{
    struct found_task *task = *list;
    DL_DELETE(*list, task);
    buffer_free(&task->id);
    buffer_free(&task->target);
    buffer_free(&task->shown);
    free(task);
}

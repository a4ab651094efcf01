#include "timeouts/inspect/describe.h"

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

#include "sweep/stale.h"

#include "archive/archive.h"
#include "feed/feed.h"
#include "settings/settings.h"

static struct script examine_script = {.source =
#include "sweep/examine.lua.h"
};
static struct script delete_script = {.source =
#include "sweep/delete.lua.h"
};

struct control_call stale_examine(const struct batch *keys, int64_t least_counter, int64_t most,
                                  enum stale_detail detail)
{
    struct control_call call = {.script = &examine_script, .slot = NO_SLOT, .probe = true};
    words_add_integer(&call.words, least_counter);
    words_add_integer(&call.words, most);
    words_add_integer(&call.words, detail);
    words_add_integer(&call.words, settings->sweep_archive ? archive_max_key_size() : -1);
    batch_encode(keys, &call.words);
    return call;
}

struct control_call stale_delete(const struct batch *keys, int64_t least_counter, int64_t most,
                                 struct node *node, int db)
{
    struct control_call call = {.script = &delete_script, .slot = NO_SLOT};
    words_add_integer(&call.words, least_counter);
    words_add_integer(&call.words, most);
    feed_add_argument(&call.words, node, db);
    batch_encode(keys, &call.words);
    return call;
}

static size_t stride_of(const redisReply *reply)
{
    return (size_t)value_integer(value_at(reply, REPLY_STRIDE));
}

size_t stale_count(const redisReply *reply)
{
    return value_count(value_at(reply, REPLY_KEYS)) / stride_of(reply);
}

const redisReply *stale_field(const redisReply *reply, size_t key, enum stale_key_field field)
{
    return field < stride_of(reply) ? value_at(value_at(reply, REPLY_KEYS), key * stride_of(reply) + field)
                                    : NULL;
}

struct row *stale_row(const redisReply *reply, size_t key, const struct batch *keys)
{
    return &keys->at[value_integer(stale_field(reply, key, STALE_ROW))];
}

void stale_drop_done(const redisReply *reply, struct batch *keys)
{
    size_t rows_done = (size_t)value_integer(value_at(reply, REPLY_ROWS_DONE));
    batch_drop_first(keys, rows_done > 0 ? rows_done : batch_step_count(keys));
}

#include "resp/value.h"

static redisReply *read_frame(struct slice frame)
{
    static redisReader *reader;
    if (!reader)
        reader = redisReaderCreate();
    void *value = NULL;
    if (redisReaderFeed(reader, frame.data, frame.size) == REDIS_OK &&
        redisReaderGetReply(reader, &value) == REDIS_OK && value && reader->pos == reader->len)
        return value;
    /* The reader is spoilt by an error, and bytes left in it would be taken for the next frame. */
    value_free(value);
    redisReaderFree(reader);
    reader = NULL;
    return NULL;
}

redisReply *value_decode(struct slice frame)
{
    redisReply *value = read_frame(frame);
    return value ? value : read_frame(SLICE("-ERR lcnproxy could not decode a reply from Redis\r\n"));
}

void value_free(redisReply *value)
{
    if (value)
        freeReplyObject(value);
}

size_t value_count(const redisReply *value)
{
    return value && value->type == REDIS_REPLY_ARRAY ? value->elements : 0;
}

const redisReply *value_at(const redisReply *array, size_t index)
{
    return index < value_count(array) ? array->element[index] : NULL;
}

const redisReply *value_field(const redisReply *pairs, const char *name)
{
    for (size_t i = 0; i + 1 < value_count(pairs); i += 2)
        if (slice_is(value_bytes(value_at(pairs, i)), name))
            return value_at(pairs, i + 1);
    return NULL;
}

bool value_lists(const redisReply *array, const char *word)
{
    for (size_t i = 0; i < value_count(array); i++)
        if (slice_is(value_bytes(value_at(array, i)), word))
            return true;
    return false;
}

struct slice value_bytes(const redisReply *value)
{
    return value && value->str ? (struct slice){value->str, value->len} : SLICE("");
}

int64_t value_integer(const redisReply *value)
{
    int64_t number = 0;
    if (value && value->type == REDIS_REPLY_INTEGER)
        return value->integer;
    return slice_to_integer(value_bytes(value), &number) ? number : 0;
}

bool value_is_error(const redisReply *value)
{
    return value && value->type == REDIS_REPLY_ERROR;
}

bool value_is_error_code(const redisReply *value, const char *code)
{
    struct slice message = value_bytes(value), first;
    return value_is_error(value) && slice_split(&message, ' ', &first) && slice_is(first, code);
}

struct slice info_field(struct slice info, const char *name)
{
    for (struct slice line, field; slice_split(&info, '\n', &line);) {
        struct slice text = SLICE("");
        if (slice_split(&line, ':', &field) && slice_is(field, name)) {
            slice_split(&line, '\r', &text);
            return text;
        }
    }
    return SLICE("");
}

int64_t info_integer(struct slice info, const char *name)
{
    int64_t value;
    return slice_to_integer(info_field(info, name), &value) ? value : 0;
}

int64_t info_counted_memory(struct slice info)
{
    return info_integer(info, "used_memory") - info_integer(info, "mem_not_counted_for_evict");
}

bool info_next_database(struct slice *info, int *db, int64_t *keys)
{
    for (struct slice line, text; slice_split(info, '\n', &line);) {
        int64_t number;
        if (slice_take_prefix(&line, "db") && slice_split(&line, ':', &text) &&
            slice_to_integer(text, &number) && slice_take_prefix(&line, "keys=") &&
            slice_split(&line, ',', &text) && slice_to_integer(text, keys)) {
            *db = (int)number;
            return true;
        }
    }
    return false;
}

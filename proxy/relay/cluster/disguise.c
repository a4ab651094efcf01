#include "relay/cluster/disguise.h"

#include "relay/cluster/parts.h"
#include "resp/reply_framer.h"
#include "resp/value.h"

#include <inttypes.h>

static const struct {
    const char *line, *disguised;
} modes[] = {
    {"redis_mode:cluster\r", "redis_mode:standalone\r"},
    {"server_mode:cluster\r", "server_mode:standalone\r"},
    {"cluster_enabled:1\r", "cluster_enabled:0\r"},
};

/* Takes "name=12," off the front of a keyspace line. */
static int64_t take_count(struct slice *line)
{
    struct slice name, digits;
    int64_t count;
    return slice_split(line, '=', &name) && slice_split(line, ',', &digits) &&
                   slice_to_integer(digits, &count)
               ? count
               : 0;
}

/* A line reads: db0:keys=12,expires=3,avg_ttl=5000 */
static void add_keyspace(struct args replies, struct buffer *text)
{
    int64_t keys = 0, expires = 0;
    struct slice rest = {0};
    for (size_t i = 0; i < replies.count; i++) {
        struct slice line = info_field(frame_text(replies.at[i]), "db0");
        if (line.size == 0)
            continue;
        keys += take_count(&line);
        expires += take_count(&line);
        rest = line;
    }
    if (keys > 0)
        buffer_printf(text, "db0:keys=%" PRId64 ",expires=%" PRId64 ",%.*s\r\n", keys, expires,
                      (int)rest.size, rest.data);
}

static struct slice disguised(struct slice line)
{
    for (size_t i = 0; i < COUNT_OF(modes); i++)
        if (slice_equal(line, slice_of(modes[i].line)))
            return slice_of(modes[i].disguised);
    return line;
}

void disguise_merge_info(struct request *whole, struct args replies)
{
    struct slice first = parts_first_success(replies);
    if (frame_is_error(first)) {
        request_take_reply(whole, first);
        return;
    }
    struct buffer text = {0}, reply = {0};
    for (struct slice rest = frame_text(first), line; slice_split(&rest, '\n', &line);) {
        if (slice_starts_with(line, SLICE("db0:")))
            continue;
        buffer_append(&text, disguised(line));
        buffer_append(&text, SLICE("\n"));
        if (slice_equal(line, SLICE("# Keyspace\r")))
            add_keyspace(replies, &text);
    }
    resp_text(&reply, whole->protocol, buffer_slice(&text));
    buffer_free(&text);
    parts_answer(whole, &reply);
}

void disguise_refuse(struct request *request)
{
    request_fail(request, "ERR This instance has cluster support disabled");
}

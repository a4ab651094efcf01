#include "relay/hide.h"

#include "relay/forward.h"
#include "relay/pool.h"
#include "upstream/own.h"

#include <inttypes.h>
#include <stdlib.h>

/* An INFO reply whose keyspace lines are being corrected one at a time. */
struct info_edit {
    struct request *request;
    struct buffer original, text;
    struct slice rest;
    struct slice line; /* the one that is being asked about, after "dbN:keys=" */
    int64_t db;
};

size_t hide_among_keys(struct slice array, struct buffer *out)
{
    struct slice elements, key;
    size_t count;
    if (!frame_open(array, &elements, &count)) {
        buffer_append(out, array);
        return 1;
    }
    for (struct slice rest = elements; frame_next(&rest, &key);)
        count -= own_key_is(frame_text(key));
    resp_header(out, array.data[0], (int64_t)count);
    while (frame_next(&elements, &key))
        if (!own_key_is(frame_text(key)))
            buffer_append(out, key);
    return count;
}

void hide_edit_keys(struct request *request, struct slice reply)
{
    hide_among_keys(reply, &request->reply);
    request_finish(request);
}

void hide_edit_scan(struct request *request, struct slice reply)
{
    struct slice keys, cursor;
    size_t count;
    if (frame_open(reply, &keys, &count) && frame_next(&keys, &cursor)) {
        buffer_append(&request->reply, (struct slice){reply.data, reply.size - keys.size});
        reply = keys;
    }
    hide_edit_keys(request, reply);
}

static struct own_call visible_keys_call(int db, const char *question)
{
    static struct script visible_keys = {.source =
#include "relay/visible_keys.lua.h"
    };
    struct own_call call = {.script = &visible_keys, .db = db, .slot = NO_SLOT, .aside = true};
    for (int kind = 0; kind < OWN_KEY_COUNT; kind++)
        own_call_add_own_key(&call, (enum own_key)kind);
    words_add_text(&call.words, question);
    return call;
}

/* In a transaction only a script in the command's place sees the database as the command would. */
static void forward_or_replace(struct request *request, const char *question)
{
    if (request->client->transaction.open && request->client->pool->trusted) {
        struct own_call call = visible_keys_call(0, question);
        struct buffer command = {0};
        own_call_encode_eval(&call, &command);
        request_rewrite(request, &command);
        request->edit = NULL;
    }
    forward_request(request);
}

/* Outside a transaction a fresh count is exact. Inside one it would include the later commands' work. */
static void ask_for_count(struct request *request, int db, own_done done, void *context)
{
    struct own_call call = visible_keys_call(db, request->was_queued ? "own" : "count");
    own_send(&call, done, context);
}

static int64_t corrected_count(const struct request *request, int64_t counted, const redisReply *reply)
{
    if (value_is_error(reply))
        return counted;
    int64_t count = request->was_queued ? counted - value_integer(reply) : value_integer(reply);
    return count > 0 ? count : 0;
}

void hide_start_dbsize(struct request *request)
{
    forward_or_replace(request, "count");
}

static void on_size(void *context, const redisReply *reply)
{
    struct request *request = context;
    int64_t counted = frame_integer(buffer_slice(&request->reply));
    buffer_free(&request->reply);
    resp_integer(&request->reply, corrected_count(request, counted, reply));
    request_finish(request);
}

void hide_edit_dbsize(struct request *request, struct slice reply)
{
    buffer_append(&request->reply, reply);
    if (frame_integer(reply) > 0)
        ask_for_count(request, request->client->pool->db, on_size, request);
    else
        request_finish(request);
}

void hide_start_randomkey(struct request *request)
{
    forward_or_replace(request, "pick");
}

static void on_pick(void *context, const redisReply *reply)
{
    struct request *request = context;
    if (value_is_error(reply))
        resp_error(&request->reply, "%s", reply->str);
    else if (reply->type == REDIS_REPLY_NIL)
        resp_null(&request->reply, request->protocol);
    else
        resp_bulk(&request->reply, value_bytes(reply));
    request_finish(request);
}

void hide_edit_randomkey(struct request *request, struct slice reply)
{
    if (!own_key_is(frame_text(reply))) {
        request_answer(request, reply);
        return;
    }
    struct own_call call = visible_keys_call(request->client->pool->db, "pick");
    own_send(&call, on_pick, request);
}

/* Reads "db3:keys=" off the line. */
static bool read_keyspace_line(struct slice *line, int64_t *db)
{
    struct slice name, rest = *line;
    if (!slice_starts_with(rest, SLICE("db")) || !slice_split(&rest, ':', &name) ||
        !slice_to_integer(slice_from(name, 2), db) || !slice_starts_with(rest, SLICE("keys=")))
        return false;
    *line = slice_from(rest, sizeof "keys=" - 1);
    return true;
}

static void on_info_count(void *context, const redisReply *reply);

static void continue_info(struct info_edit *edit)
{
    while (slice_split(&edit->rest, '\n', &edit->line)) {
        if (read_keyspace_line(&edit->line, &edit->db)) {
            ask_for_count(edit->request, (int)edit->db, on_info_count, edit);
            return;
        }
        buffer_append(&edit->text, edit->line);
        buffer_append(&edit->text, SLICE("\n"));
    }
    resp_text(&edit->request->reply, edit->original.block[0] == '=' ? 3 : 2, buffer_slice(&edit->text));
    request_finish(edit->request);
    buffer_free(&edit->original);
    buffer_free(&edit->text);
    free(edit);
}

static void on_info_count(void *context, const redisReply *reply)
{
    struct info_edit *edit = context;
    struct slice counted_text;
    int64_t counted;
    if (!slice_split(&edit->line, ',', &counted_text) || !slice_to_integer(counted_text, &counted))
        counted = 0;
    int64_t count = corrected_count(edit->request, counted, reply);
    if (count > 0)
        buffer_printf(&edit->text, "db%" PRId64 ":keys=%" PRId64 ",%.*s\n", edit->db, count,
                      (int)edit->line.size, edit->line.data);
    continue_info(edit);
}

void hide_edit_info(struct request *request, struct slice reply)
{
    if (frame_is_error(reply) || !slice_contains(reply, SLICE(":keys="))) {
        request_answer(request, reply);
        return;
    }
    struct info_edit *edit = alloc_zeroed(sizeof *edit);
    edit->request = request;
    buffer_append(&edit->original, reply);
    edit->rest = frame_text(buffer_slice(&edit->original));
    continue_info(edit);
}

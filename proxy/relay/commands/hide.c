#include "relay/commands/commands.h"

#include "base/loop.h"
#include "relay/commands/disguise.h"
#include "upstream/control.h"
#include "upstream/key_watch.h"
#include "upstream/masters.h"

#include <inttypes.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <utlist.h>

/* Counting the proxy's keys in a Cluster. Each slot has some, so that takes a while. */

struct own_count {
    int64_t own_keys;
    /* Each master was counted at one instant, so that all_keys goes with own_keys. */
    bool is_exact;
    int64_t all_keys;
};

typedef void (*own_counts_done)(void *context, struct own_count count);

enum {
    SLOTS_A_STEP = 128, /* about a millisecond of Redis's time */
    FRESH_FOR_US = 10 * SECOND_US,
};

struct waiter {
    own_counts_done done;
    void *context;
    struct waiter *prev, *next;
};

/* One count of a database runs at a time. Whoever asks meanwhile may have written since it began, and awaits
 * the next. */
struct database {
    int number;
    struct waiter *served, *waiting;
    struct share *shares; /* the masters that are counted in steps */
    struct own_count counted, last_count;
    int64_t fresh_until_us;
    bool is_costly, has_asked;
    struct database *next;
};

/* A large master's share of a count. */
struct share {
    struct node *node;
    int next_slot;
    struct share *next;
};

static struct database *databases;

static void start_count(struct database *database);

static void end_count(struct database *database)
{
    struct waiter *answered = database->served, *waiter, *next;
    struct own_count count = database->last_count = database->counted;
    database->fresh_until_us = database->is_costly ? loop_now_us() + FRESH_FOR_US : 0;
    database->served = NULL;
    if (database->waiting)
        start_count(database);
    DL_FOREACH_SAFE (answered, waiter, next) {
        waiter->done(waiter->context, count);
        free(waiter);
    }
}

static void add_next_slots(struct share *share, struct words *words)
{
    words_add_integer(words, OWN_KEY_COUNT);
    for (int slots = 0; slots < SLOTS_A_STEP && share->next_slot < SLOT_COUNT; share->next_slot++) {
        if (topology_node(share->next_slot) != share->node)
            continue;
        for (int kind = 0; kind < OWN_KEY_COUNT; kind++)
            words_add_text(words, own_key((enum own_key)kind, share->next_slot).text);
        slots++;
    }
}

/* The keys of a master that is not live are missing from the number that this one corrects. */
static bool prepare_step(void *context, struct control_call *call)
{
    static struct script count_own_keys = {.source =
#include "relay/commands/own_counts.lua.h"
    };
    struct database *database = context;
    struct share *share;
    LL_SEARCH_SCALAR(database->shares, share, node, call->node);
    database->counted.is_exact &= node_is_live(call->node);
    if (!node_is_live(call->node) || (database->is_costly && (!share || share->next_slot == SLOT_COUNT)))
        return false;
    *call = (struct control_call){
        .script = &count_own_keys, .db = database->number, .node = call->node, .probe = true};
    if (share)
        add_next_slots(share, &call->words);
    database->has_asked = true;
    return true;
}

/* A small master is counted in one call. A large one answers nil, and is counted in steps. */
static void read_step(void *context, struct node *master, const redisReply *reply)
{
    struct database *database = context;
    database->counted.own_keys += value_integer(reply) + value_integer(value_at(reply, 0));
    database->counted.all_keys += value_integer(value_at(reply, 1));
    if (reply->type != REDIS_REPLY_NIL)
        return;
    struct share *share = alloc_zeroed(sizeof *share);
    share->node = master;
    LL_PREPEND(database->shares, share);
}

static void take_step(struct database *database);

static void end_step(void *context, const char *error)
{
    struct database *database = context;
    struct share *share, *next;
    database->is_costly = database->shares != NULL;
    database->counted.is_exact &= !database->is_costly && !error;
    if (database->is_costly && database->has_asked) {
        take_step(database);
        return;
    }
    LL_FOREACH_SAFE (database->shares, share, next)
        free(share);
    database->shares = NULL;
    end_count(database);
}

static void take_step(struct database *database)
{
    static const struct masters_question step = {prepare_step, read_step, end_step, 0};
    database->has_asked = false;
    masters_ask(&step, database);
}

static void start_count(struct database *database)
{
    database->served = database->waiting;
    database->waiting = NULL;
    database->counted = (struct own_count){.is_exact = true};
    database->is_costly = false;
    take_step(database);
}

/* `done` may run at once. With `may_be_stale`, a costly count from the last few seconds will do. */
static void own_counts_take(int db, bool may_be_stale, own_counts_done done, void *context)
{
    struct database *database;
    LL_SEARCH_SCALAR(databases, database, number, db);
    if (!database) {
        database = alloc_zeroed(sizeof *database);
        database->number = db;
        LL_PREPEND(databases, database);
    }
    if (may_be_stale && loop_now_us() < database->fresh_until_us) {
        done(context, database->last_count);
        return;
    }
    struct waiter *waiter = alloc_zeroed(sizeof *waiter);
    *waiter = (struct waiter){.done = done, .context = context};
    DL_APPEND(database->waiting, waiter);
    if (!database->served)
        start_count(database);
}

/* Lists of keys */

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

void hide_on_keys(struct request *request, struct slice reply)
{
    hide_among_keys(reply, &request->reply);
    request_finish(request);
}

void hide_on_scan(struct request *request, struct slice reply)
{
    struct slice keys, cursor;
    size_t count;
    if (frame_open(reply, &keys, &count) && frame_next(&keys, &cursor)) {
        buffer_append(&request->reply, (struct slice){reply.data, reply.size - keys.size});
        reply = keys;
    }
    hide_on_keys(request, reply);
}

static struct control_call visible_keys_call(int db, const char *question)
{
    static struct script visible_keys = {.source =
#include "relay/commands/visible_keys.lua.h"
    };
    struct control_call call = {.script = &visible_keys, .db = db, .slot = NO_SLOT, .probe = true};
    for (int kind = 0; kind < OWN_KEY_COUNT && !topology_is_cluster(); kind++)
        control_call_add_own_key(&call, (enum own_key)kind);
    words_add_text(&call.words, question);
    return call;
}

/* In a transaction only a script in the command's place sees the database as the command would. */
static bool replace_if_queued(struct request *request, const char *question)
{
    if (client_is_in_transaction(request->client) && request->client->session->trusted) {
        struct control_call call = visible_keys_call(0, question);
        struct buffer command = {0};
        control_call_encode_eval(&call, &command);
        request_rewrite(request, &command);
        request->on_reply = NULL;
    }
    return true;
}

/* Counts */

/* A number of keys that includes the proxy's, and who wants it without them. */
struct correction {
    int64_t counted;
    void (*done)(void *context, int64_t visible);
    void *context;
};

static void end_correction(struct correction *correction, int64_t visible)
{
    correction->done(correction->context, visible > 0 ? visible : 0);
    free(correction);
}

static void on_own_counts(void *context, struct own_count count)
{
    end_correction(context, ((struct correction *)context)->counted - count.own_keys);
}

static void on_fresh_counts(void *context, struct own_count count)
{
    if (count.is_exact)
        end_correction(context, count.all_keys - count.own_keys);
    else
        on_own_counts(context, count);
}

static void on_own_count(void *context, const redisReply *reply)
{
    on_own_counts(context, (struct own_count){.own_keys = value_integer(reply)});
}

static void on_fresh_count(void *context, const redisReply *reply)
{
    struct correction *correction = context;
    end_correction(correction, value_is_error(reply) ? correction->counted : value_integer(reply));
}

/* Outside a transaction a fresh count is exact. Inside one it would include the later commands' work. */
static void correct_count(const struct request *request, int db, struct correction wanted)
{
    struct correction *correction = alloc_zeroed(sizeof *correction);
    *correction = wanted;
    if (topology_is_cluster()) {
        /* Libraries send a bare INFO whenever they connect. */
        bool is_in_passing = strcmp(request->command->name, "info") == 0 && request->args.count == 1;
        own_counts_take(db, is_in_passing, request->was_queued ? on_own_counts : on_fresh_counts, correction);
        return;
    }
    struct control_call call = visible_keys_call(db, request->was_queued ? "own" : "count");
    control_send(&call, request->was_queued ? on_own_count : on_fresh_count, correction);
}

bool hide_prepare_dbsize(struct request *request)
{
    return replace_if_queued(request, "count");
}

static void answer_size(void *context, int64_t visible)
{
    struct request *request = context;
    resp_integer(&request->reply, visible);
    request_finish(request);
}

void hide_on_dbsize(struct request *request, struct slice reply)
{
    if (frame_integer(reply) > 0)
        correct_count(request, request->client->session->db,
                      (struct correction){frame_integer(reply), answer_size, request});
    else
        request_answer(request, reply);
}

/* RANDOMKEY */

bool hide_prepare_randomkey(struct request *request)
{
    return replace_if_queued(request, "pick");
}

static void on_pick(void *context, const redisReply *reply);

/* The node that Redis's own answer came from is asked first, and then each master in turn. */
static void pick_on_next_node(struct request *request)
{
    struct control_call call = visible_keys_call(request->client->session->db, "pick");
    call.node = request->tries == 0 ? request->node : topology_master(request->tries - 1);
    request->tries++;
    control_send(&call, on_pick, request);
}

static void on_pick(void *context, const redisReply *reply)
{
    struct request *request = context;
    if (reply->type == REDIS_REPLY_NIL && topology_is_cluster() &&
        request->tries <= topology_master_count()) {
        pick_on_next_node(request);
        return;
    }
    if (value_is_error(reply))
        resp_error(&request->reply, "%s", reply->str);
    else if (reply->type == REDIS_REPLY_NIL)
        resp_null(&request->reply, request->protocol);
    else
        resp_bulk(&request->reply, value_bytes(reply));
    request_finish(request);
}

void hide_on_randomkey(struct request *request, struct slice reply)
{
    if (own_key_is(frame_text(reply)) || (frame_is_null(reply) && topology_is_cluster()))
        pick_on_next_node(request);
    else
        request_answer(request, reply);
}

/* INFO */

/* An INFO reply whose keyspace lines are being corrected one at a time. */
struct info_edit {
    struct request *request;
    struct buffer original, text;
    struct slice rest;
    struct slice line; /* the one that is being asked about, after "dbN:keys=N," */
    int64_t db;
};

/* Reads "db3:keys=12," off the line. */
static bool read_keyspace_line(struct slice *line, int64_t *db, int64_t *keys)
{
    struct slice name, count, rest = *line;
    if (!slice_take_prefix(&rest, "db") || !slice_split(&rest, ':', &name) || !slice_to_integer(name, db) ||
        !slice_take_prefix(&rest, "keys=") || !slice_split(&rest, ',', &count) ||
        !slice_to_integer(count, keys))
        return false;
    *line = rest;
    return true;
}

/* If the line counts the proxy's own tracking, appends it without that. */
static bool hide_own_tracking(struct slice line, struct buffer *out)
{
    struct slice name;
    if (!slice_starts_with(line, SLICE("tracking_")) || !slice_split(&line, ':', &name) ||
        slice_is(name, "tracking_total_prefixes"))
        return false;
    int64_t own =
        slice_is(name, "tracking_clients") ? key_watch_tracking_clients() : key_watch_tracked_keys();
    int64_t count = strtoll(line.data, NULL, 10);
    buffer_printf(out, "%.*s:%" PRId64 "\r\n", SLICE_SHOWN(name), count > own ? count - own : 0);
    return true;
}

static void on_info_count(void *context, int64_t visible);

static void continue_info(struct info_edit *edit)
{
    int64_t keys;
    while (slice_split(&edit->rest, '\n', &edit->line)) {
        if (read_keyspace_line(&edit->line, &edit->db, &keys)) {
            correct_count(edit->request, (int)edit->db, (struct correction){keys, on_info_count, edit});
            return;
        }
        if (!hide_own_tracking(edit->line, &edit->text))
            disguise_info_line(edit->request->client, edit->line, &edit->text);
    }
    resp_text(&edit->request->reply, edit->original.block[0] == '=' ? 3 : 2, buffer_slice(&edit->text));
    request_finish(edit->request);
    buffer_free(&edit->original);
    buffer_free(&edit->text);
    free(edit);
}

static void on_info_count(void *context, int64_t visible)
{
    struct info_edit *edit = context;
    if (visible > 0)
        buffer_printf(&edit->text, "db%" PRId64 ":keys=%" PRId64 ",%.*s\n", edit->db, visible,
                      (int)edit->line.size, edit->line.data);
    continue_info(edit);
}

void hide_on_info(struct request *request, struct slice reply)
{
    if (frame_is_error(reply)) {
        request_answer(request, reply);
        return;
    }
    struct info_edit *edit = alloc_zeroed(sizeof *edit);
    edit->request = request;
    buffer_append(&edit->original, reply);
    edit->rest = frame_text(buffer_slice(&edit->original));
    continue_info(edit);
}

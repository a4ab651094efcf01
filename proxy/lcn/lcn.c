/* lcn.c: LCN GET, INFO and TOUCH, which name their keys, and LCN CURRENT.
 *
 * Each of the first three checks the user's right, and then runs a script on every slot's stamps. In a
 * Cluster it first asks apart which keys exist, so that it works while a slot moves. */
#include "lcn/lcn.h"

#include "base/gather.h"
#include "feed/feed.h"
#include "pass/filter.h"
#include "pass/limits.h"
#include "stamp/stamp.h"
#include "upstream/masters.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    BATCH_LEAD_US =
        MILLISECOND_US, /* how far a batch of writes can push a Cluster's numbers past the clock */
    LONGEST_WAIT_US = 5 * SECOND_US,
};

static struct script read_script = {.source =
#include "lcn/read_stamp.lua.h"
};
static struct script touch_script = {.source =
#include "lcn/touch.lua.h"
};

struct lookup {
    struct request *request;
    struct script *script;
    void (*answer)(struct lookup *lookup);
    struct batch keys;
    enum key_right right;
    struct gather gather;
    char *error;
    int64_t found; /* how many keys; the next two describe the last of them */
    int64_t lcn, written_ms;
};

static void finish(struct lookup *lookup, const char *error)
{
    if (error)
        resp_error(&lookup->request->reply, "%s", error);
    else
        lookup->answer(lookup);
    request_finish(lookup->request);
    batch_free(&lookup->keys);
    free(lookup->error);
    free(lookup);
}

static void on_slot_done(void *context, const redisReply *reply)
{
    struct lookup *lookup = context;
    if (value_is_error(reply) && !lookup->error)
        lookup->error = alloc_copy(reply->str, reply->len);
    lookup->found += value_integer(value_at(reply, 0));
    if (lookup->right == RIGHT_TO_WRITE)
        stamp_memory_note_withheld(topology_node(lookup->keys.at[0].slot), value_integer(value_at(reply, 1)));
    lookup->lcn = value_integer(value_at(reply, 1));
    lookup->written_ms = value_integer(value_at(reply, 2));
    gather_arrive(&lookup->gather);
}

static void on_all_slots_done(struct gather *gather)
{
    struct lookup *lookup = CONTAINER_OF(gather, struct lookup, gather);
    finish(lookup, lookup->error);
}

static void run_on_each_slot(void *context, const char *refusal, const char *error)
{
    struct lookup *lookup = context;
    struct batch *keys = &lookup->keys;
    if (refusal || error || keys->count == 0) {
        finish(lookup, refusal ? refusal : error);
        return;
    }
    batch_sort(keys);
    gather_begin(&lookup->gather, on_all_slots_done);
    for (size_t i = 0; i < keys->count;) {
        struct control_call call = {.script = lookup->script,
                                    .db = lookup->request->db,
                                    .slot = keys->at[i].slot,
                                    .follow_ask = true};
        control_call_add_own_key(&call, OWN_STAMPS);
        if (lookup->right == RIGHT_TO_WRITE) {
            feed_add_argument(&call.words, topology_node(call.slot), call.db);
            stamp_memory_add_term(&call.words, topology_node(call.slot));
        }
        for (; i < keys->count && keys->at[i].slot == call.slot; i++)
            words_add(&call.words, keys->at[i].key);
        gather_expect(&lookup->gather);
        control_send(&call, on_slot_done, lookup);
    }
    gather_end(&lookup->gather);
}

static void on_rights_known(void *context, const char *refusal, const char *error)
{
    struct lookup *lookup = context;
    for (size_t i = 0; i < lookup->keys.count; i++) {
        struct row *row = &lookup->keys.at[i];
        row->unwanted =
            own_key_is(row->key) || (lookup->right == RIGHT_TO_WRITE && stamp_is_exempt(row->key));
    }
    batch_prune(&lookup->keys);
    if (topology_is_cluster() && !refusal && !error)
        filter_by_presence(&lookup->keys, lookup->request->db, run_on_each_slot, lookup);
    else
        run_on_each_slot(lookup, refusal, error);
}

static void start(struct request *request, enum key_right right, struct script *script,
                  void (*answer)(struct lookup *lookup))
{
    struct lookup *lookup = alloc_zeroed(sizeof *lookup);
    *lookup = (struct lookup){.request = request, .right = right, .script = script, .answer = answer};
    for (size_t i = 2; i < request->args.count; i++)
        batch_add(&lookup->keys, request->args.at[i]);
    filter_by_right(&lookup->keys, request, right, on_rights_known, lookup);
}

static void answer_get(struct lookup *lookup)
{
    if (lookup->found)
        resp_integer(&lookup->request->reply, lookup->lcn);
    else
        resp_null(&lookup->request->reply, lookup->request->protocol);
}

static void answer_info(struct lookup *lookup)
{
    struct buffer *reply = &lookup->request->reply;
    if (!lookup->found) {
        resp_null(reply, lookup->request->protocol);
        return;
    }
    resp_map(reply, lookup->request->protocol, 2);
    resp_bulk_text(reply, "lcn");
    resp_integer(reply, lookup->lcn);
    resp_bulk_text(reply, "written_at");
    resp_integer(reply, lookup->written_ms / 1000);
}

static void answer_touch(struct lookup *lookup)
{
    resp_integer(&lookup->request->reply, lookup->found);
}

static void run_get(struct request *request)
{
    start(request, RIGHT_TO_READ, &read_script, answer_get);
}

static void run_info(struct request *request)
{
    start(request, RIGHT_TO_READ, &read_script, answer_info);
}

static void run_touch(struct request *request)
{
    start(request, RIGHT_TO_WRITE, &touch_script, answer_touch);
}

/* LCN CURRENT: a number that every earlier write is at or below, and every later one above. In a Cluster
 * numbers follow the nodes' clocks, so it takes the fastest clock and waits for the slowest. */

struct poll {
    struct request *request;
    int64_t lowest, highest;
};

static bool ask_current(void *context, struct control_call *call)
{
    *call = snapshot_call(call->node, ((struct poll *)context)->request->db);
    return true;
}

static void read_current(void *context, struct node *master, const redisReply *reply)
{
    (void)master;
    struct poll *poll = context;
    poll->lowest = MIN(poll->lowest, snapshot_of(reply).current);
    poll->highest = MAX(poll->highest, snapshot_of(reply).current);
}

static void finish_request(void *request)
{
    request_finish(request);
}

static void answer_current(void *context, const char *error)
{
    struct poll poll = *(struct poll *)context;
    free(context);
    int64_t current = poll.highest + (topology_is_cluster() ? BATCH_LEAD_US : 0),
            wait_us = current - poll.lowest;
    if (error) {
        request_fail(poll.request, "%s", error);
    } else if (wait_us > LONGEST_WAIT_US) {
        request_fail(poll.request, "ERR the clocks of the Cluster's masters differ by %lld seconds",
                     (long long)(wait_us / SECOND_US));
    } else {
        resp_integer(&poll.request->reply, current);
        loop_after(wait_us, finish_request, poll.request);
    }
}

static void run_current(struct request *request)
{
    static const struct masters_question question = {
        .prepare = ask_current, .read = read_current, .done = answer_current};
    struct poll *poll = alloc_zeroed(sizeof *poll);
    *poll = (struct poll){.request = request, .lowest = INT64_MAX};
    masters_ask(&question, poll);
}

void lcn_start(void)
{
    static const struct argument key[] = {{NULL, ARGUMENT_KEY, .name = "key"}, {0}};
    static const struct argument keys[] = {{NULL, ARGUMENT_KEY, "key", .flags = ARGUMENT_REPEATS}, {0}};
    static const struct subcommand rows[] = {
        {"GET", run_get, VERB_PIPELINED | VERB_READONLY, 0, key, "Return the key's last change number."},
        {"INFO", run_info, VERB_PIPELINED | VERB_READONLY, 0, key,
         "Return the key's number and the time of its last write."},
        {"CURRENT", run_current, VERB_READONLY, 0, NULL, "Return the last number given out."},
        {"TOUCH", run_touch, VERB_PIPELINED, 0, keys, "Stamp the keys that exist, as a write would."},
    };
    verb_add("LCN", rows, COUNT_OF(rows));
}

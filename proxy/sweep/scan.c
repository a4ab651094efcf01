/* scan.c: LCN SCAN. Each call is a short pass over one master, which rehearses keys until it has seen COUNT
 * of them, so a large COUNT stalls nobody. With RULES or UNSTAMPED it lists the keys that a sweep would
 * delete, and else those whose stamps meet the conditions, protected or not. */
#include "sweep/sweep.h"

#include "pass/filter.h"
#include "sweep/verdict.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    DEFAULT_COUNT = 10,
    MOST_KEYS_A_CALL = 100000,
    MOST_BYTES_A_CALL = 8 << 20,
    STEP_BYTES = 4 * PACE_STEP_BYTES, /* that one more step may hold, in its calls and its rows */
    FIELD_VALUES = 1 << 10,
};

static struct script moving_script = {.source =
#include "sweep/scan.lua.h"
};

/* In a Cluster a cursor holds, from the low end: the master, a mark of how the slots were laid out, and that
 * master's own cursor. Under another layout the scan starts over, as it may repeat a key but not miss one. */
struct cursor {
    int64_t master, layout, inner;
};

struct scan {
    struct proposal proposal;
    struct cursor cursor;
    int64_t left; /* keys still to look at */
    size_t count;
    struct buffer found; /* keys and numbers, encoded */
};

/* The cursor */

static int64_t layout_now(void)
{
    return (int64_t)(topology_layout_mark() % FIELD_VALUES);
}

static struct cursor cursor_of(int64_t number)
{
    if (!topology_is_cluster())
        return (struct cursor){.inner = number};
    struct cursor cursor = {number % FIELD_VALUES, number / FIELD_VALUES % FIELD_VALUES,
                            number / FIELD_VALUES / FIELD_VALUES};
    bool holds = cursor.layout == layout_now() && cursor.master < (int64_t)topology_master_count();
    return holds ? cursor : (struct cursor){.layout = layout_now()};
}

static int64_t number_of_next(struct cursor cursor)
{
    if (!topology_is_cluster())
        return cursor.inner;
    cursor.master += cursor.inner == 0;
    if (cursor.master >= (int64_t)topology_master_count() && cursor.layout == layout_now())
        return 0;
    return (cursor.inner * FIELD_VALUES + cursor.layout) * FIELD_VALUES + cursor.master;
}

/* The steps */

static void on_rights_known(void *context, const char *refusal, const char *error)
{
    (void)refusal;
    struct walk *walk = context;
    struct scan *scan = walk->pass->state;
    if (error) {
        walk_fail(walk, error);
        return;
    }
    for (size_t i = 0; i < walk->step.keys.count; i++) {
        resp_bulk(&scan->found, walk->step.keys.at[i].key);
        resp_integer(&scan->found, walk->step.keys.at[i].lcn);
    }
    scan->count += walk->step.keys.count;
    walk->step.reached.finished =
        scan->cursor.inner == 0 || scan->left <= 0 || buffer_size(&scan->found) >= MOST_BYTES_A_CALL ||
        !request_may_hold(walk->pass->request, 2 * buffer_size(&scan->found) + STEP_BYTES);
    walk_advance(walk);
}

static void on_moving_read(void *context, const redisReply *reply);

/* A key of a moving slot is never swept, but it still has a number. Its idle time cannot be judged there. */
static void on_rehearsed(struct walk *walk)
{
    struct batch *others = &walk->step.carried;
    const struct scan *scan = walk->pass->state;
    for (size_t i = 0; i < others->count; i++)
        others->at[i].unwanted = others->at[i].kept != KEPT_MOVING || others->at[i].limits.unused_ms > 0;
    batch_prune(others);
    if (others->count == 0 || scan->proposal.proposer != BY_STAMPS) {
        filter_by_right(&walk->step.keys, walk->pass->request, RIGHT_TO_READ, on_rights_known, walk);
        return;
    }
    const struct row *first = others->at;
    struct control_call call = {
        .script = &moving_script, .db = walk->db, .slot = first->slot, .follow_ask = true, .probe = true};
    control_call_add_own_key(&call, OWN_STAMPS);
    words_add_integer(&call.words, first->limits.above);
    words_add_integer(&call.words, first->limits.below);
    words_add_integer(&call.words, first->limits.written_by_ms);
    for (size_t i = 0; i < others->count && others->at[i].slot == first->slot; i++)
        words_add(&call.words, others->at[i].key);
    control_send(&call, on_moving_read, walk);
}

static void on_moving_read(void *context, const redisReply *reply)
{
    struct walk *walk = context;
    if (value_is_error(reply)) {
        walk_fail(walk, reply->str);
        return;
    }
    for (size_t i = 0; i < value_count(reply); i++)
        if (value_integer(value_at(reply, i)) >= 0)
            batch_add(&walk->step.keys, walk->step.carried.at[i].key)->lcn =
                value_integer(value_at(reply, i));
    batch_drop_first(&walk->step.carried, value_count(reply));
    on_rehearsed(walk);
}

static int64_t step_size_of(const struct walk *walk)
{
    const struct scan *scan = walk->pass->state;
    return MIN(scan->left, walk->checked == 0 ? BATCH_STEP_SIZE / 4 : MAX(walk->step_size, BATCH_STEP_SIZE));
}

static void on_listed(struct walk *walk, const redisReply *reply)
{
    struct scan *scan = walk->pass->state;
    const redisReply *keys = value_at(reply, 1);
    for (size_t i = 0; i < value_count(keys); i++)
        batch_add(&walk->step.keys, value_bytes(value_at(keys, i)));
    walk->step.checked = MAX(value_integer(value_at(reply, 2)), (int64_t)value_count(keys));
    scan->cursor.inner = value_integer(value_at(reply, 0));
    scan->left -= MAX(walk->step.checked, 1);
    rehearse(walk);
}

static void step(struct walk *walk)
{
    const struct scan *scan = walk->pass->state;
    struct control_call call = rehearse_listing_call(walk, scan->cursor.inner, step_size_of(walk));
    walk_send(walk, &call, on_listed);
}

static void answer(struct pass *pass, struct request *request)
{
    struct scan *scan = pass->state;
    if (pass->walks->snapshot.key_count == 0)
        scan->cursor.inner = 0;
    char *cursor = alloc_printf("%" PRId64, number_of_next(scan->cursor));
    resp_array(&request->reply, 2);
    resp_bulk_text(&request->reply, cursor);
    resp_array(&request->reply, 2 * scan->count);
    buffer_move(&request->reply, &scan->found);
    free(cursor);
}

static void release(struct pass *pass)
{
    buffer_free(&((struct scan *)pass->state)->found);
}

static const struct pass_kind kind = {
    .name = "scan",
    .outcome = "listed",
    .is_upkeep = true,
    .only_looks = true,
    .state_size = sizeof(struct scan),
    .step = step,
    .answer = answer,
    .release = release,
};

/* The start */

static void start(void *context, const char *error)
{
    struct request *request = context;
    struct proposal proposal;
    int64_t cursor;
    if (!sweep_read_proposal(request, &proposal))
        return;
    if (!slice_to_integer(request->args.at[2], &cursor) || cursor < 0)
        error = "ERR invalid cursor";
    if (error) {
        request_fail(request, "%s", error);
        return;
    }
    if (proposal.proposer == BY_CONDITIONS && !proposal.conditions.unstamped)
        proposal.proposer = BY_STAMPS;
    proposal.rehearses = true;
    proposal.rehearsed = on_rehearsed;
    struct pass *pass = pass_start(&kind, request, false);
    struct scan *scan = pass->state;
    *scan = (struct scan){.proposal = proposal,
                          .cursor = cursor_of(cursor),
                          .left = MIN(given_integer(request, "COUNT", DEFAULT_COUNT), MOST_KEYS_A_CALL)};
    pass_add_walk(pass, topology_master((size_t)scan->cursor.master), request->db);
}

void lcn_scan(struct request *request)
{
    if (given(request, "RULES") || given(request, "UNUSED-FOR"))
        sweep_refresh(BY_OWN_RULES, start, request);
    else
        start(request, NULL);
}

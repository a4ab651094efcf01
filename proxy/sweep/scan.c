/* scan.c: LCN SCAN. It takes small steps until it has seen COUNT keys, so a large COUNT stalls nobody.
 *
 * With plain conditions it goes through the stamps, slot by slot. With RULES or UNSTAMPED it lists the keys
 * themselves, master by master, and keeps those that a sweep would delete; a master is then known by its
 * first slot. */
#include "lifecycle/lcn.h"
#include "pass/filter.h"
#include "sweep/preflight.h"
#include "sweep/scan_cursor.h"
#include "sweep/stale.h"
#include "sweep/verdict.h"
#include "verb/rights.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    MOST_KEYS_A_CALL = 100000,
    MOST_BYTES_A_CALL = 8 << 20, /* of the names found */
};

static struct script list_script = {.source =
#include "pass/keyspace.lua.h"
};

struct scan {
    struct request *request;
    struct options options;
    struct position position;
    struct node *node; /* that the snapshot is of */
    struct snapshot snapshot;
    int64_t left; /* keys still to look at */
    struct batch listed, found;
    size_t found_bytes;
};

static void write_page(const struct scan *scan, struct buffer *reply)
{
    char *cursor = alloc_printf("%lld", (long long)scan_cursor_of(&scan->position));
    resp_array(reply, 2);
    resp_bulk_text(reply, cursor);
    free(cursor);
    resp_array(reply, 2 * scan->found.count);
    for (size_t i = 0; i < scan->found.count; i++) {
        resp_bulk(reply, scan->found.at[i].key);
        resp_integer(reply, scan->found.at[i].lcn);
    }
}

static void finish(void *context, const char *refusal, const char *error)
{
    (void)refusal;
    struct scan *scan = context;
    if (error)
        resp_error(&scan->request->reply, "%s", error);
    else
        write_page(scan, &scan->request->reply);
    request_finish(scan->request);
    batch_free(&scan->listed);
    batch_free(&scan->found);
    free(scan);
}

static bool ends_in_error(struct scan *scan, const redisReply *reply)
{
    bool failed = value_is_error(reply);
    if (failed)
        finish(scan, NULL, reply->str);
    return failed;
}

static void hide_unreadable(void *context, const char *refusal, const char *error)
{
    struct scan *scan = context;
    if (error)
        finish(scan, refusal, error);
    else
        filter_by_right(&scan->found, scan->request, RIGHT_TO_READ, finish, scan);
}

static bool has_enough(const struct scan *scan)
{
    return scan->position.finished || scan->left <= 0 || scan->found_bytes >= MOST_BYTES_A_CALL;
}

static void add_found(struct scan *scan, struct slice key, int64_t lcn)
{
    batch_add(&scan->found, key)->lcn = lcn;
    scan->found_bytes += key.size;
}

/* Through the stamps */

static struct limits limits_of_scan(const struct scan *scan)
{
    struct limits limits = limits_of(&scan->options.conditions, &scan->snapshot);
    limits.above = scan->options.above;
    return limits;
}

static struct scan_result take_in(struct scan *scan, const redisReply *reply)
{
    struct scan_result result = scan_step_read(reply, &scan->position, &scan->listed, NULL);
    for (size_t i = 0; i < scan->listed.count; i++)
        if (options_cover(&scan->options, scan->listed.at[i].key))
            add_found(scan, scan->listed.at[i].key, scan->listed.at[i].lcn);
    batch_free(&scan->listed);
    scan->position = result.next;
    scan->left -= result.checked;
    return result;
}

static void on_unsettled_slot(void *context, const redisReply *reply)
{
    struct scan *scan = context;
    if (ends_in_error(scan, reply))
        return;
    take_in(scan, reply);
    filter_by_presence(&scan->found, scan->request->db, hide_unreadable, scan);
}

static void scan_stamps(struct scan *scan);

static void on_scanned(void *context, const redisReply *reply)
{
    struct scan *scan = context;
    if (ends_in_error(scan, reply))
        return;
    if (take_in(scan, reply).slot_unsettled) {
        struct limits limits = limits_of_scan(scan);
        struct control_call call = scan_step_call_unsettled(scan->request->db, scan->position.slot, &limits);
        control_send(&call, on_unsettled_slot, scan);
    } else if (has_enough(scan)) {
        hide_unreadable(scan, NULL, NULL);
    } else {
        scan_stamps(scan);
    }
}

static void scan_stamps(struct scan *scan)
{
    struct scan_step_terms terms = {
        .limits = limits_of_scan(scan),
        .count = MIN(scan->left, BATCH_STEP_SIZE),
        .presence = PRESENCE_OF_FOUND,
        .wants_numbers = true,
    };
    struct control_call call =
        scan_step_call(topology_node(scan->position.slot), scan->request->db, &scan->position, terms);
    control_send(&call, on_scanned, scan);
}

/* Through the keys */

static void send_to_master(struct scan *scan, struct control_call *call, control_done done)
{
    call->node = scan->node;
    call->db = scan->request->db;
    control_send(call, done, scan);
}

static void leave_master(struct position *position)
{
    int next = SLOT_COUNT;
    for (size_t i = 0; position->slot != NO_SLOT && i < topology_master_count(); i++) {
        int first = topology_first_slot(topology_master(i));
        if (first > position->slot)
            next = MIN(next, first);
    }
    *position = (struct position){.slot = next, .finished = next == SLOT_COUNT};
}

static void scan_keys(struct scan *scan);

static void on_examined(void *context, const redisReply *reply)
{
    struct scan *scan = context;
    if (ends_in_error(scan, reply))
        return;
    for (size_t i = 0; i < stale_count(reply); i++)
        add_found(scan, stale_row(reply, i, &scan->listed)->key,
                  value_integer(stale_field(reply, i, STALE_LCN)));
    stale_drop_done(reply, &scan->listed);
    scan_keys(scan);
}

static void on_listed(void *context, const redisReply *reply)
{
    struct scan *scan = context;
    if (ends_in_error(scan, reply))
        return;
    const redisReply *keys = value_at(reply, 1);
    for (size_t i = 0; i < value_count(keys); i++)
        batch_add(&scan->listed, value_bytes(value_at(keys, i)));
    struct judge judge = {&scan->options, scan->node, scan->request->db, &scan->snapshot};
    verdict_prepare(&judge, &scan->listed, NULL);

    scan->left -= (int64_t)MAX(value_count(keys), 1);
    scan->position.cursor = value_integer(value_at(reply, 0));
    if (scan->position.cursor == 0) {
        leave_master(&scan->position);
        scan->left = 0; /* the next master needs a snapshot of its own */
    }
    scan_keys(scan);
}

static void scan_keys(struct scan *scan)
{
    if (scan->listed.count > 0) {
        struct control_call call = stale_examine(&scan->listed, 0, INT32_MAX, DETAIL_DESCRIPTION);
        send_to_master(scan, &call, on_examined);
    } else if (has_enough(scan)) {
        hide_unreadable(scan, NULL, NULL);
    } else {
        struct control_call call = {.script = &list_script, .probe = true};
        words_add_integer(&call.words, scan->position.cursor);
        words_add_integer(&call.words, MIN(scan->left, BATCH_STEP_SIZE));
        send_to_master(scan, &call, on_listed);
    }
}

/* The start */

static void on_snapshot(void *context, const redisReply *reply)
{
    struct scan *scan = context;
    if (ends_in_error(scan, reply))
        return;
    scan->snapshot = snapshot_of(reply);
    if ((scan->options.given & OPTION_RULES) || scan->options.conditions.unstamped)
        scan_keys(scan);
    else
        scan_stamps(scan);
}

/* A page cannot say that some rules are held, so it is refused unless FORCE asks for what the others find. */
static bool is_hindered(struct request *request, const struct options *options)
{
    struct buffer why = {0};
    struct judge judge = {.options = options, .db = request->db};
    bool hindered = !(options->given & OPTION_FORCE) && verdict_hindrance(&judge, &why) != HINDERED_NOT;
    if (hindered)
        request_fail(request, "ERR %.*s. Add FORCE to see what the other rules would delete",
                     (int)buffer_size(&why), buffer_slice(&why).data);
    buffer_free(&why);
    return hindered;
}

static void start(struct request *request, const struct options *options)
{
    int64_t cursor;
    if (!slice_to_integer(request->args.at[2], &cursor) || cursor < 0) {
        request_fail(request, "ERR invalid cursor");
        return;
    }
    if (is_hindered(request, options))
        return;
    struct scan *scan = alloc_zeroed(sizeof *scan);
    *scan = (struct scan){.request = request,
                          .options = *options,
                          .position = scan_cursor_position(cursor),
                          .left = MIN(options->count, MOST_KEYS_A_CALL)};
    scan->node = topology_node(scan->position.slot);
    struct control_call call = snapshot_call(scan->node, request->db);
    control_send(&call, on_snapshot, scan);
}

static void check(struct request *request)
{
    preflight(request, 3,
              OPTION_MATCH | OPTION_ABOVE | OPTION_CONDITIONS | OPTION_RULES | OPTION_FORCE | OPTION_COUNT,
              start);
}

void lcn_scan(struct request *request)
{
    rights_require_listing(request, check);
}

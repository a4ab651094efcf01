#include "relay/cluster/cluster.h"

#include "relay/cluster/parts.h"
#include "relay/commands/commands.h"
#include "relay/forward/forward.h"
#include "upstream/topology.h"

#include <event2/util.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

/* Replicas are left out where the tip names all nodes, since the proxy connects to none. */
static struct spreading spreading_of(const struct request *request)
{
    struct spreading spreading = request->handling->cluster;
    enum request_policy policy = request->command->request_policy;
    if (spreading.reach != REACH_BY_TIPS)
        return spreading;
    bool is_for_all = policy == REQUEST_POLICY_ALL_NODES || policy == REQUEST_POLICY_ALL_SHARDS;
    spreading.reach =
        is_for_all && merge_by_tip(request->command, &spreading.merge) ? REACH_ALL_MASTERS : REACH_ONE_MASTER;
    return spreading;
}

static void answer_merged(struct request *whole, struct args replies)
{
    parts_answer_merged(whole, spreading_of(whole).merge, replies);
}

static void start_as_usual(struct request *request)
{
    const struct handling *handling = request->handling;
    if (!handling->prepare || handling->prepare(request))
        (handling->start ? handling->start : forward_request)(request);
}

/* If no master is live the last is asked all the same, so that there is a reply. */
static void send_to_masters(struct request *request, parts_merge merge, bool only_live)
{
    struct parts *parts = parts_begin(request, merge);
    size_t count = topology_master_count(), sent = 0;
    for (size_t i = 0; i < count; i++) {
        struct node *master = topology_master(i);
        if (only_live && !node_is_live(master) && (sent > 0 || i + 1 < count))
            continue;
        sent++;
        start_as_usual(parts_add(parts, request->frame, master, topology_first_slot(master)));
    }
    parts_end(parts);
}

bool spread_start(struct request *request)
{
    struct spreading spreading = spreading_of(request);
    bool is_queued = client_is_in_transaction(request->client);
    if (spreading.reach == REACH_ONE_MASTER || (is_queued && spreading.in_transaction))
        return false;
    if (spreading.reach == REACH_NONE)
        request_fail(
            request,
            "ERR lcnproxy refuses '%s' in front of a Cluster, because it would reach only one of the "
            "masters. Send it to each master directly",
            request->command->name);
    else if (is_queued)
        request_fail(request, "CROSSSLOT '%s' concerns the whole Cluster, and a transaction only one slot",
                     request->command->name);
    else if (spreading.start)
        spreading.start(request);
    else
        send_to_masters(request, answer_merged, spreading.reach == REACH_LIVE_MASTERS);
    return true;
}

void spread_to_masters(struct request *request, parts_merge merge)
{
    send_to_masters(request, merge, false);
}

/* The old form, with only an address, fails on every master but the client's. */
static void merge_kills(struct request *whole, struct args replies)
{
    parts_answer_merged(whole, whole->args.count == 3 ? MERGE_ANY_SUCCESS : MERGE_SUM, replies);
}

/* On another master, the id that CLIENT LIST showed would be that of some other client. */
void spread_start_kill(struct request *request)
{
    if (client_filter_names_ids(request->args))
        start_as_usual(request);
    else
        send_to_masters(request, merge_kills, false);
}

/* DEBUG declares no keys, and Redis does not redirect it. */
void spread_start_debug(struct request *request)
{
    static const char *const with_key[] = {"object", "sdslen", "listpack", "quicklist", "digest-value"};
    for (size_t i = 0; i < COUNT_OF(with_key) && request->args.count > 2; i++)
        if (slice_is(request->args.at[1], with_key[i]))
            request->node = topology_node(topology_slot(request->args.at[2]));
    if (slice_is(request->args.at[1], "set-active-expire"))
        send_to_masters(request, answer_merged, false);
    else
        start_as_usual(request);
}

/* SCAN and RANDOMKEY */

/* A client's cursor holds a master's own cursor, and below it which master is being scanned and a hash of how
 * the slots were laid out. Keys move with their slots, so under another layout the scan starts over: SCAN may
 * return a key twice, but may not miss one. The hash gets all that the master's index leaves of those bits,
 * since two layouts with the same hash would pass for one. */
enum {
    PLACE_BITS = 20,
    PLACE_COUNT = 1 << PLACE_BITS,
};

struct position {
    size_t master; /* the number of masters, once all are scanned */
    uint64_t layout;
    uint64_t cursor;
};

static uint64_t encode(struct position position)
{
    size_t count = topology_master_count();
    uint64_t hash = position.layout % (PLACE_COUNT / (count + 1));
    return position.cursor << PLACE_BITS | (hash * (count + 1) + MIN(position.master, count));
}

static struct position decode(uint64_t cursor)
{
    size_t count = topology_master_count();
    struct position position = {cursor % PLACE_COUNT % (count + 1), topology_layout_mark(),
                                cursor >> PLACE_BITS};
    bool still_holds = position.master < count && encode(position) == cursor;
    return still_holds ? position : (struct position){.layout = position.layout};
}

static bool read_cursor(struct slice text, uint64_t *cursor)
{
    int64_t number;
    if (!slice_to_integer(text, &number) || number < 0)
        return false;
    *cursor = (uint64_t)number;
    return true;
}

static void on_scan_reply(struct request *request, struct slice reply)
{
    struct position position = *(struct position *)request->context;
    free(request->context);
    struct slice keys, cursor;
    size_t count;
    if (!frame_open(reply, &keys, &count) || !frame_next(&keys, &cursor) ||
        !read_cursor(frame_text(cursor), &position.cursor)) {
        request_answer(request, reply);
        return;
    }
    position.master += position.cursor == 0;
    bool is_over = position.master >= topology_master_count() && position.layout == topology_layout_mark();
    char next[24];
    evutil_snprintf(next, sizeof next, "%" PRIu64, is_over ? 0 : encode(position));
    resp_array(&request->reply, 2);
    resp_bulk_text(&request->reply, next);
    hide_on_keys(request, keys);
}

void scan_start(struct request *request)
{
    struct args args = request->args;
    uint64_t cursor;
    if (!read_cursor(args.at[1], &cursor)) {
        request_fail(request, "ERR invalid cursor");
        return;
    }
    struct position position = decode(cursor);
    struct words words = {0};
    words_add(&words, args.at[0]);
    words_add_integer(&words, (int64_t)position.cursor);
    for (size_t i = 2; i < args.count; i++)
        words_add(&words, args.at[i]);
    request_rewrite_as(request, &words);
    request->context = alloc_copy((const char *)&position, sizeof position);
    request->node = topology_master(position.master);
    request->on_reply = on_scan_reply;
    forward_request(request);
}

void scan_start_randomkey(struct request *request)
{
    uint32_t chance;
    evutil_secure_rng_get_bytes(&chance, sizeof chance);
    request->node = topology_master(chance % topology_master_count());
    forward_request(request);
}

#include "relay/cluster/spread.h"

#include "relay/cluster/merge.h"
#include "relay/cluster/parts.h"
#include "relay/commands/client_filter.h"
#include "relay/forward/forward.h"
#include "upstream/topology.h"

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

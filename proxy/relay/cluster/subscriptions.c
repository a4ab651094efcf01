#include "relay/cluster/cluster.h"

#include "relay/cluster/parts.h"
#include "relay/commands/commands.h"
#include "relay/forward/forward.h"
#include "relay/pool/dedicated.h"
#include "settings/settings.h"
#include "upstream/topology.h"

static bool has_mirror(const struct client *client, const struct node *node)
{
    const struct pooled *pooled = dedicated_find(client, node);
    return pooled && pooled->subscriptions.channels + pooled->subscriptions.patterns > 0;
}

static void hear_all_masters(struct client *client)
{
    if (client->masters_heard == 0)
        client->masters_heard = topology_arrivals();
}

/* A new master has had no subscription or tracking of theirs, and its first events are gone by now. So they
 * are closed, which makes their libraries subscribe again and empty their caches. */
void subscriptions_tend(void)
{
    static uint64_t arrivals;
    for (struct client *client = client_first(), *next; client && arrivals != topology_arrivals();
         client = next) {
        next = client->next;
        if (client->masters_heard != 0 && client->masters_heard != topology_arrivals())
            client_close(client, "a master has joined the Cluster, and it would not hear of that one's keys");
    }
    arrivals = topology_arrivals();
}

static void send_home(struct request *whole, struct args replies)
{
    if (!parts_pass_error(whole, replies))
        forward_request(whole);
}

/* Sends `frame` to the other masters, or only to those with a mirror, and then the request to its own. */
static void send_to_mirrors(struct request *request, struct slice frame, bool makes_mirrors)
{
    struct parts *parts = parts_begin(request, send_home);
    if (makes_mirrors)
        hear_all_masters(request->client);
    for (size_t i = 0; i < topology_master_count(); i++) {
        struct node *master = topology_master(i);
        if (master == request->node || !(makes_mirrors || has_mirror(request->client, master)))
            continue;
        struct request *part = parts_add(parts, frame, master, NO_SLOT);
        part->on_reply = request->on_reply;
        forward_request(part);
    }
    parts_end(parts);
}

static void subscribe(struct request *request, bool (*needs_mirror)(struct slice name))
{
    struct words words = {0};
    struct buffer mirrored = {0};
    for (size_t i = 0; i < request->args.count; i++)
        if (i == 0 || needs_mirror(request->args.at[i]))
            words_add(&words, request->args.at[i]);
    bool has_any = words.count > 1;
    words_finish(&words, &mirrored);
    if (has_any)
        send_to_mirrors(request, buffer_slice(&mirrored), true);
    else
        forward_request(request);
    buffer_free(&mirrored);
}

void subscriptions_add_channels(struct request *request)
{
    subscribe(request, notification_may_come_on);
}

void subscriptions_add_patterns(struct request *request)
{
    subscribe(request, notification_may_match);
}

void subscriptions_leave(struct request *request)
{
    send_to_mirrors(request, request->frame, false);
}

void subscriptions_add_monitor(struct request *request)
{
    const struct pooled *listener = dedicated_listener(request->client);
    request->node = request->client->routing.home;
    if (listener && listener->monitoring)
        request_finish(request); /* Redis does not answer a second MONITOR */
    else
        send_to_mirrors(request, request->frame, true);
}

static struct node *node_with_shard_channels(const struct client *client)
{
    for (const struct pooled *pooled = client->dedicated; pooled; pooled = pooled->next)
        if (pooled->subscriptions.shard_channels > 0)
            return pooled->connection->node;
    return NULL;
}

/* One node after another, so that the counts in the confirmations fall in order. */
static void leave_next_shard(struct request *request, struct slice reply)
{
    struct node *next = node_with_shard_channels(request->client);
    if (!next || frame_is_error(reply)) {
        request_answer(request, reply);
        return;
    }
    request->answered = false;
    request_push(request->client, reply);
    request->node = next;
    forward_request(request);
}

void subscriptions_leave_all_shards(struct request *request)
{
    struct node *first = node_with_shard_channels(request->client);
    request->node = first ? first : request->node;
    request->on_reply = leave_next_shard;
    forward_request(request);
}

/* Tracking. Each master tracks the keys that it serves, on the client's own connection to it. With REDIRECT
 * it tells that of another client, which it knows by an id of its own. */

static struct client *redirect_target(const struct request *request)
{
    size_t word = client_filter_redirect_word(request->args);
    return word ? client_filter_find(request->args.at[word], topology_node(NO_SLOT)) : NULL;
}

static void merge_tracking(struct request *whole, struct args replies)
{
    struct client *client = whole->client;
    if (parts_pass_error(whole, replies))
        return;
    bool is_on = slice_is(whole->args.at[2], "on");
    client->pinning = is_on ? PIN_TRACKING : PIN_NO_INLINE_STAMP;
    if (is_on)
        hear_all_masters(client);
    else if (!dedicated_listener(client) && !client->gets_invalidations)
        client->masters_heard = 0;
    request_take_reply(whole, replies.at[0]);
}

/* Gives the target a connection to each master. Returns whether all have their ids yet. */
static bool connect_target(struct client *target)
{
    /* Its later commands would overtake those that it has on shared connections. */
    if (target->queue && target->pinning == PIN_NONE && !target->dedicated)
        return false;
    bool is_ready = true;
    target->pinning = target->pinning == PIN_NONE ? PIN_KEPT : target->pinning;
    target->gets_invalidations = true;
    hear_all_masters(target);
    for (size_t i = 0; i < topology_master_count(); i++) {
        struct pooled *pooled = dedicated_find(target, topology_master(i));
        pooled = pooled ? pooled : pool_lend(target->session, topology_master(i), target);
        pooled->dirt |= HANDLING_PINS;
        is_ready &= pooled->connection->server_id != 0;
    }
    return is_ready;
}

static void start_tracking(void *context)
{
    struct request *request = context;
    struct client *target = redirect_target(request);
    if (!target && client_filter_redirect_word(request->args))
        request_fail(request, "ERR The client ID you want redirect to does not exist");
    else if (!target || connect_target(target))
        spread_to_masters(request, merge_tracking);
    else if (loop_now_us() - request->started_us < settings->connect_timeout_ms * MILLISECOND_US)
        loop_after(2 * MILLISECOND_US, start_tracking, request);
    else
        request_fail(request,
                     "ERR lcnproxy cannot connect the client that you redirect to with every master");
}

void subscriptions_start_tracking(struct request *request)
{
    start_tracking(request);
}

static void merge_caching(struct request *whole, struct args replies)
{
    whole->client->skips_caching = slice_is(whole->args.at[2], "no");
    parts_answer_merged(whole, MERGE_FIRST, replies);
}

void subscriptions_start_caching(struct request *request)
{
    spread_to_masters(request, merge_caching);
}

/* A master would apply CLIENT CACHING NO to whatever it is sent next, and not track a key that the client
 * caches. Any command but CLIENT uses that up. A YES that is left over only costs a needless invalidation. */
void subscriptions_use_up_caching(struct request *request)
{
    struct client *client = request->client;
    if (slice_is(request->args.at[0], "client"))
        return;
    client->skips_caching = false;
    for (struct pooled *pooled = client->dedicated; pooled; pooled = pooled->next)
        if (pooled->connection->node != request->node || request->slot == NO_SLOT)
            connection_send_ignored(pooled->connection, SLICE("*1\r\n$5\r\nHELLO\r\n"));
}

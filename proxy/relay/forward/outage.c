/* A command that has not been sent can safely wait, so a short outage is only a pause. A node is away from
 * the loss of its last connection until a health check finds it up with its data loaded.
 *
 * While the node that takes keyless commands is away, no command starts, and clients' input waits in their
 * buffers. A request waits by itself if it needs another master that is away, or if its connection failed
 * before it was written. Each client's waiting requests go on together and in order, to whichever node has
 * their slot by then.
 *
 * After upstream-wait the client is told LOADING, which libraries retry, and is closed. A command that was
 * sent never comes here: its outcome is unknown, so its client is closed without a reply. */
#include "relay/forward/forward.h"

#include "relay/pool/pool.h"
#include "settings/settings.h"
#include "upstream/facts.h"
#include "upstream/monitor.h"
#include "upstream/topology.h"

enum {
    LOOK_EVERY_US = 20 * MILLISECOND_US,
    CHECK_EVERY_US = 50 * MILLISECOND_US,
};

static bool is_within_wait(int64_t since_us)
{
    return loop_now_us() - since_us < settings->upstream_wait_ms * MILLISECOND_US;
}

bool outage_has_time_for(const struct request *request)
{
    return is_within_wait(request->started_us);
}

/* A server that takes long to load is left to say so itself. */
bool outage_look_at(struct node *node)
{
    const struct server_facts *server = facts_of(node);
    bool is_back = server->read_at_us > node->away_since_us && !server->is_loading && facts.reachable;
    if (node->failures == 0 && (is_back || !is_within_wait(node->away_since_us)))
        node->away_since_us = 0;
    return node->away_since_us != 0;
}

/* The node that a command is held back for, or NULL. A verb cannot be run again, nor is it known which
 * masters it will need. So it waits for any, but only at the start of that master's outage. */
static struct node *awaited_node(bool for_verb)
{
    struct node *home = topology_node(NO_SLOT);
    if (outage_is_on_at(home))
        return home;
    for (size_t i = 0; for_verb && topology_is_cluster() && i < topology_master_count(); i++) {
        struct node *master = topology_master(i);
        if (outage_is_on_at(master) && is_within_wait(master->away_since_us))
            return master;
    }
    return NULL;
}

bool outage_is_on(bool for_verb)
{
    return awaited_node(for_verb) != NULL;
}

/* A part of a larger command, a cursor, or state on a connection ties a command without keys to its node. */
static bool may_go_to_any_master(const struct request *request)
{
    return request->handling && !request->handling->cluster.start && !request->finished &&
           !request->client->dedicated;
}

/* Sets the request's node, and returns it if the request must go on waiting for it. */
static struct node *route_again(struct request *request)
{
    if (request->frame.size == 0)
        return awaited_node(request->flags & HANDLING_VERB);
    if (request->slot != NO_SLOT || may_go_to_any_master(request)) {
        request->node = topology_node(request->slot);
        request->asking = false;
    }
    return outage_is_on_at(request->node) ? request->node : NULL;
}

static void give_up(struct request *request, const struct node *node)
{
    struct buffer error = {0};
    request_move(request, REQUEST_HANDLING);
    request_cannot_reach(request, slice_of(node->last_error), &error);
    request->resume(request, buffer_slice(&error));
    buffer_free(&error);
}

static void hurry_checks(void)
{
    static int64_t hurried_us;
    if (loop_now_us() - hurried_us < CHECK_EVERY_US)
        return;
    hurried_us = loop_now_us();
    monitor_check_now();
}

/* A client that has left may have given up and sent its command again, so that must not run later. */
static bool goes_on_waiting(struct request *request, bool is_blocked)
{
    const struct client *client = request->client;
    struct node *awaited = route_again(request);
    bool is_down = awaited && awaited->failures > 0;
    if (is_down &&
        (!outage_has_time_for(request) || client->state != CLIENT_SERVING || client_has_left(client))) {
        give_up(request, awaited);
        return false;
    }
    if (awaited && !outage_has_time_for(request)) {
        awaited->away_since_us = 0;
    } else if (awaited || is_blocked) {
        hurry_checks();
        return true;
    }
    request_move(request, REQUEST_HANDLING);
    request->resume(request, SLICE(""));
    return false;
}

/* Finds the next request that waits. One that is on its way to a connection may yet come back and be given
 * another node, and `is_blocked` then keeps later ones from overtaking it. */
static struct request *next_waiting(struct request *request, bool *is_blocked)
{
    for (; request && request->state != REQUEST_WAITING; request = request->next)
        *is_blocked |=
            request->state == REQUEST_SENT && request->pooled->connection->state != CONNECTION_READY;
    return request;
}

static void look_again(void *context)
{
    struct client *client = context;
    bool is_blocked = false;
    client->is_waiting = false;
    for (struct request *request = next_waiting(client->queue, &is_blocked), *next; request; request = next) {
        bool was_blocked = is_blocked;
        next = next_waiting(request->next, &is_blocked);
        if (goes_on_waiting(request, was_blocked) && !client->is_waiting) {
            client->is_waiting = true;
            loop_after(LOOK_EVERY_US, look_again, client);
        }
    }
    client_wake(client);
}

/* Only look_again ends the wait, so the client is not freed before its timer has fired. */
void outage_wait(struct request *request, reply_handler resume)
{
    struct client *client = request->client;
    request_keep(request);
    request_move(request, REQUEST_WAITING);
    request->resume = resume;
    request->pooled = NULL;
    if (!client->is_waiting)
        loop_after(LOOK_EVERY_US, look_again, client);
    client->is_waiting = true;
    hurry_checks();
}

void outage_hold_client(struct client *client, bool for_verb)
{
    struct request *request = request_new(client, SLICE(""));
    request->flags = for_verb ? HANDLING_VERB : 0;
    client->pipeline = PIPELINE_ALONE;
    outage_wait(request, request_answer);
}

#include "timeouts/dispatch/poll.h"

#include "base/log.h"
#include "base/loop.h"
#include "timeouts/dispatch/dispatcher.h"
#include "timeouts/store/survey.h"
#include "upstream/facts.h"

#include <stdlib.h>
#include <utlist.h>

enum {
    POLL_INTERVAL_US = 50 * MILLISECOND_US,
};

/* A poll that a server has yet to answer. It gets no other meanwhile, and the other servers do not wait. */
struct poll {
    struct node *node;
    struct poll *next;
};

static struct script poll_script = {.source =
#include "timeouts/dispatch/poll.lua.h"
};

static struct timer *poll_timer;
static struct poll *polls;

static void polled(void *context, const redisReply *reply)
{
    struct poll *poll = context;
    LL_DELETE(polls, poll);
    free(poll);
    if (value_is_error(reply) && facts.reachable)
        log_warning("could not look for due timeouts: %s", reply->str);
    if (value_integer(value_at(reply, 0)) > 0 && topology_is_cluster())
        topology_doubt();

    const redisReply *found = value_at(reply, 1);
    for (size_t i = 0; i < value_count(found); i++) {
        const redisReply *row = value_at(found, i);
        int db = (int)value_integer(value_at(row, 0)), slot = (int)value_integer(value_at(row, 1));
        dispatcher_expect(partition_at(db, slot), value_integer(value_at(row, 2)));
    }
}

static void poll_node(struct node *node)
{
    struct poll *poll = NULL;
    LL_SEARCH_SCALAR(polls, poll, node, node);
    if (poll || node_is_backing_off(node))
        return;
    poll = alloc_zeroed(sizeof *poll);
    poll->node = node;
    LL_PREPEND(polls, poll);
    survey_node(node, &poll_script, polled, poll);
}

static void poll_masters(void *context)
{
    (void)context;
    timer_start(poll_timer, POLL_INTERVAL_US);
    if (!facts.known || (facts.is_replica && !topology_is_cluster()))
        return;
    for (size_t i = 0; i < topology_master_count(); i++)
        poll_node(topology_master(i));
}

void poll_start(void)
{
    poll_timer = timer_new(poll_masters, NULL);
    timer_start(poll_timer, 0);
}

void poll_stop(void)
{
    timer_stop(poll_timer);
}

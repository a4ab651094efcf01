#include "tasks/poll.h"

#include "base/loop.h"
#include "tasks/clock.h"
#include "tasks/dispatcher.h"
#include "tasks/failures.h"
#include "tasks/survey.h"
#include "tasks/upkeep.h"
#include "upstream/facts.h"

#include <stdlib.h>
#include <utlist.h>

struct poller {
    const char *doing;
    int interval_us;
    struct script *script; /* its reply starts with survey's error */
    void (*take)(const redisReply *reply);
    struct timer *timer;
    struct poll *polls;
};

/* A poll that a master has yet to answer. It gets no other meanwhile, and the other masters do not wait. */
struct poll {
    struct poller *poller;
    struct node *node;
    struct poll *next;
};

static struct script poll_script = {.source =
#include "tasks/poll.lua.h"
};

static void take_wakes(const redisReply *reply)
{
    const redisReply *found = value_at(reply, 1);
    for (size_t i = 0; i < value_count(found); i++)
        dispatcher_expect(survey_partition(value_at(found, i)),
                          value_integer(value_at(value_at(found, i), 2)));
    redis_clock_note(value_integer(value_at(reply, 2)));
}

static struct poller pollers[] = {
    {"polling for due tasks", 50 * MILLISECOND_US, &poll_script, .take = take_wakes},
    {"checking the keys that hold tasks", 400 * MILLISECOND_US, &upkeep_script, .take = upkeep_take},
};

static void polled(void *context, const redisReply *reply)
{
    struct poll *poll = context;
    struct poller *poller = poll->poller;
    LL_DELETE(poller->polls, poll);
    free(poll);
    struct slice error = value_bytes(value_is_error(reply) ? reply : value_at(reply, 0));
    if (error.size > 0 && facts.reachable)
        dispatch_note_failure(poller->doing, error);
    if (value_is_error(reply))
        return;
    if (error.size > 0)
        topology_doubt();
    poller->take(reply);
}

static void poll_node(struct poller *poller, struct node *node)
{
    struct poll *poll = NULL;
    LL_SEARCH_SCALAR(poller->polls, poll, node, node);
    if (poll || node_is_backing_off(node))
        return;
    poll = alloc_zeroed(sizeof *poll);
    *poll = (struct poll){.poller = poller, .node = node};
    LL_PREPEND(poller->polls, poll);
    survey_node(node, poller->script, polled, poll);
}

static void poll_masters(void *context)
{
    struct poller *poller = context;
    timer_start(poller->timer, poller->interval_us);
    if (!facts.known || (facts.is_replica && !topology_is_cluster()))
        return;
    for (size_t i = 0; i < topology_master_count(); i++)
        poll_node(poller, topology_master(i));
}

void poll_start(void)
{
    for (size_t i = 0; i < COUNT_OF(pollers); i++) {
        pollers[i].timer = timer_new(poll_masters, &pollers[i]);
        timer_start(pollers[i].timer, 0);
    }
}

void poll_stop(void)
{
    for (size_t i = 0; i < COUNT_OF(pollers); i++)
        timer_stop(pollers[i].timer);
}

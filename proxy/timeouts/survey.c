#include "timeouts/survey.h"

#include "base/log.h"
#include "base/loop.h"
#include "timeouts/dispatcher.h"
#include "timeouts/timeouts.h"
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

struct census {
    struct timeout_census counts;
    size_t unanswered;
    bool failed;
    void (*done)(void *context, const struct timeout_census *census);
    void *context;
};

static struct script poll_script = {.source =
#include "timeouts/poll.lua.h"
};
static struct script census_script = {.source =
#include "timeouts/census.lua.h"
};

static struct timer *poll_timer;
static struct poll *polls;

static void survey_node(struct node *node, struct script *script, own_done done, void *context)
{
    static const enum own_key sets[] = {OWN_PENDING, OWN_DELIVERED, OWN_DEAD, OWN_WATCHED};
    struct own_call call = {.script = script, .node = node, .slot = NO_SLOT, .aside = true};
    for (size_t index = 0; index < partition_count(); index++) {
        int slot = partition_slot(index);
        if (topology_node(slot) != node)
            continue;
        words_add_integer(&call.words, slot);
        for (size_t i = 0; i < COUNT_OF(sets); i++)
            words_add_text(&call.words, own_key(sets[i], slot).text);
    }
    own_send(&call, done, context);
}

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

void survey_start_polling(void)
{
    poll_timer = timer_new(poll_masters, NULL);
    timer_start(poll_timer, 0);
}

void survey_stop_polling(void)
{
    timer_stop(poll_timer);
}

static void census_step(void *context)
{
    struct census *census = context;
    if (--census->unanswered > 0)
        return;
    census->done(census->context, census->failed ? NULL : &census->counts);
    free(census);
}

static void counted(void *context, const redisReply *reply)
{
    struct census *census = context;
    census->failed |= value_is_error(reply);
    census->counts.pending += value_integer(value_at(reply, 0));
    census->counts.overdue += value_integer(value_at(reply, 1));
    census->counts.unacknowledged += value_integer(value_at(reply, 2));
    census->counts.dead += value_integer(value_at(reply, 3));
    census_step(census);
}

void timeouts_take_census(void (*done)(void *context, const struct timeout_census *census), void *context)
{
    size_t masters = facts.known ? topology_master_count() : 0;
    struct census *census = alloc_zeroed(sizeof *census);
    *census = (struct census){
        .unanswered = masters ? masters : 1, .failed = !masters, .done = done, .context = context};
    for (size_t i = 0; i < masters; i++)
        survey_node(topology_master(i), &census_script, counted, census);
    if (!masters)
        loop_after(0, census_step, census);
}

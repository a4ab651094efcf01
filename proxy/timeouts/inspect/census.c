#include "timeouts/inspect/census.h"

#include "base/loop.h"
#include "timeouts/store/survey.h"
#include "upstream/facts.h"

#include <stdlib.h>

struct census {
    struct timeout_census counts;
    size_t unanswered;
    bool failed;
    void (*done)(void *context, const struct timeout_census *census);
    void *context;
};

static struct script census_script = {.source =
#include "timeouts/inspect/census.lua.h"
};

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

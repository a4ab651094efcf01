#include "lifecycle/limits.h"

#include "lifecycle/idle_clock.h"

#include <sys/param.h>

static struct script marks_script = {.source =
#include "lifecycle/marks.lua.h"
};

struct own_call marks_call(struct node *node, int db)
{
    struct own_call call = {.script = &marks_script, .db = db, .node = node, .slot = NO_SLOT, .aside = true};
    if (!topology_is_cluster()) {
        own_call_add_own_key(&call, OWN_STAMPS);
        own_call_add_own_key(&call, OWN_QUEUES);
    }
    return call;
}

struct marks marks_of(const redisReply *reply)
{
    return (struct marks){
        .now_ms = value_integer(value_at(reply, 0)),
        .current = value_integer(value_at(reply, 1)),
        .counter = value_integer(value_at(reply, 2)),
        .key_count = value_integer(value_at(reply, 3)),
        .stamp_count = value_integer(value_at(reply, 4)),
        .may_have_queues = value_integer(value_at(reply, 5)) != 0,
    };
}

const char *limits_refusal(const struct conditions *conditions)
{
    if (conditions->lag != CONDITION_UNSET && topology_is_cluster())
        return "LAG needs one counter, which a Cluster does not have; use OLDER-THAN";
    if (conditions->unused_for_ms != CONDITION_UNSET && !idle_clock_runs())
        return "UNUSED-FOR " IDLE_CLOCK_MISSING;
    return NULL;
}

struct limits limits_of(const struct conditions *conditions, const struct marks *marks)
{
    int64_t unused_ms = MAX(conditions->unused_for_ms, 0);
    if (limits_refusal(conditions) || (unused_ms > 0 && unused_ms > idle_clock_horizon_ms()))
        return LIMITS_MET_BY_NONE;

    struct limits limits = {
        .above = -1, .below = INT64_MAX, .written_by_ms = INT64_MAX, .unused_ms = unused_ms};
    if (conditions->below != CONDITION_UNSET)
        limits.below = conditions->below;
    if (conditions->lag != CONDITION_UNSET)
        limits.below = MIN(limits.below, marks->current - conditions->lag);
    int64_t age_ms = MAX(conditions->older_than_ms, conditions->unused_for_ms);
    if (age_ms != CONDITION_UNSET)
        limits.written_by_ms = marks->now_ms - age_ms;
    return limits;
}

struct limits limits_join(struct limits a, struct limits b)
{
    if (a.below <= 0 || b.below <= 0)
        return a.below <= 0 ? b : a;
    return (struct limits){MIN(a.above, b.above), MAX(a.below, b.below),
                           MAX(a.written_by_ms, b.written_by_ms), MIN(a.unused_ms, b.unused_ms)};
}

bool limits_admit(const struct limits *limits, int64_t lcn, int64_t written_ms)
{
    return lcn > limits->above && lcn < limits->below && written_ms <= limits->written_by_ms;
}

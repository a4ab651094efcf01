#include "pass/limits.h"

#include "use/idle_clock.h"

#include <inttypes.h>
#include <sys/param.h>

const char *limits_refusal(const struct conditions *conditions)
{
    if (conditions->lag != CONDITION_UNSET && topology_is_cluster())
        return "LAG needs one counter, which a Cluster does not have; use OLDER-THAN";
    if (conditions->unused_for_ms != CONDITION_UNSET && !idle_clock_runs())
        return "UNUSED-FOR " IDLE_CLOCK_MISSING;
    return NULL;
}

struct limits limits_of(const struct conditions *conditions, const struct snapshot *snapshot)
{
    struct limits limits = {
        .above = -1,
        .below = INT64_MAX,
        .written_by_ms = INT64_MAX,
        .unused_ms = MAX(conditions->unused_for_ms, 0),
        .unstamped = conditions->unstamped,
        .doubts_stamps = conditions_any_on_writes(conditions) && !conditions->trusts_stamps,
    };
    if (conditions->below != CONDITION_UNSET)
        limits.below = conditions->below;
    if (conditions->lag != CONDITION_UNSET)
        limits.below = MIN(limits.below, snapshot->current - conditions->lag);
    int64_t age_ms = MAX(conditions->older_than_ms, conditions->unused_for_ms);
    if (age_ms != CONDITION_UNSET)
        limits.written_by_ms = snapshot->now_ms - age_ms;
    return limits;
}

struct limits limits_join(struct limits a, struct limits b)
{
    if (limits_are_met_by_none(&a))
        return b;
    if (limits_are_met_by_none(&b))
        return a;
    return (struct limits){
        .above = MIN(a.above, b.above),
        .below = MAX(a.below, b.below),
        .written_by_ms = MAX(a.written_by_ms, b.written_by_ms),
        .unused_ms = MIN(a.unused_ms, b.unused_ms),
        .unstamped = a.unstamped | b.unstamped,
        .doubts_stamps = a.doubts_stamps & b.doubts_stamps,
    };
}

struct limits limits_meet(struct limits a, struct limits b)
{
    if (limits_are_met_by_none(&a) || limits_are_met_by_none(&b))
        return LIMITS_MET_BY_NONE;
    return (struct limits){
        .above = MAX(a.above, b.above),
        .below = MIN(a.below, b.below),
        .written_by_ms = MIN(a.written_by_ms, b.written_by_ms),
        .unused_ms = MAX(a.unused_ms, b.unused_ms),
        .unstamped = a.unstamped & b.unstamped,
        .doubts_stamps = a.doubts_stamps | b.doubts_stamps,
    };
}

bool limits_are_met_by_none(const struct limits *limits)
{
    return limits->below <= 0;
}

void limits_encode(const struct limits *limits, struct words *words)
{
    struct buffer text = {0};
    buffer_printf(&text, "%" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64,
                  limits->above, limits->below, limits->written_by_ms, limits->unused_ms, limits->unstamped,
                  limits->doubts_stamps);
    words_add(words, buffer_slice(&text));
    buffer_free(&text);
}

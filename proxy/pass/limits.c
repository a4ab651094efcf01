#include "pass/limits.h"

#include <inttypes.h>
#include <sys/param.h>

static struct script snapshot_script = {.source =
#include "pass/snapshot.lua.h"
};

struct control_call snapshot_call(struct node *node, int db)
{
    struct control_call call = {
        .script = &snapshot_script, .db = db, .node = node, .slot = NO_SLOT, .probe = true};
    if (!topology_is_cluster())
        control_call_add_own_key(&call, OWN_STAMPS);
    return call;
}

struct snapshot snapshot_of(const redisReply *reply)
{
    return (struct snapshot){
        .now_ms = value_integer(value_at(reply, 0)),
        .current = value_integer(value_at(reply, 1)),
        .counter = value_integer(value_at(reply, 2)),
        .key_count = value_integer(value_at(reply, 3)),
    };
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
    /* In a Cluster nearly every key is a group of its own, and most have the same limits. */
    static struct limits last;
    static struct buffer text;
    if (buffer_size(&text) == 0 || memcmp(limits, &last, sizeof last) != 0) {
        int64_t numbers[sizeof last / sizeof(int64_t)];
        memcpy(numbers, limits, sizeof numbers);
        last = *limits;
        buffer_free(&text);
        for (size_t i = 0; i < COUNT_OF(numbers); i++)
            buffer_printf(&text, "%" PRId64 " ", numbers[i]);
    }
    words_add(words, buffer_slice(&text));
}

#include "sweep/verdict.h"

#include "pass/stats.h"
#include "sweep/holds.h"
#include "use/idle_clock.h"

#include <sys/param.h>

static bool follows_rules(const struct options *options)
{
    return options->given & OPTION_RULES;
}

static const struct sweep_rule *first_rule(int db, struct slice key, bool never)
{
    for (size_t i = 0; i < settings->sweep.count; i++) {
        const struct sweep_rule *rule = &settings->sweep.at[i];
        if (rule->never == never && rule_matches(rule, db, key))
            return rule;
    }
    return NULL;
}

/* Queues that tasks name are known only to Redis: see verdict.lua. */
static bool is_queue_in_settings(struct slice key)
{
    for (size_t i = 0; i < settings->timeout_captures.count; i++)
        if (slice_equal(settings->timeout_captures.at[i], key))
            return true;
    return settings->timeout_queue.data && slice_equal(settings->timeout_queue, key);
}

static struct ruling keep(enum ruling_kind kind, const struct sweep_rule *rule)
{
    return (struct ruling){.kind = kind, .rule = rule, .limits = LIMITS_MET_BY_NONE};
}

static bool is_stopped(const struct options *options)
{
    return follows_rules(options) && !(options->given & OPTION_FORCE) && holds_rules_are_stopped();
}

static bool awaits_idle_clock(const struct judge *judge, const struct conditions *conditions)
{
    return conditions->unused_for_ms > 0 && conditions->unused_for_ms > idle_clock_believed_ms(judge->node);
}

/* A key written since the snapshot has a higher number or, if the database was flushed, a later time. */
static struct limits limits_for(const struct judge *judge, const struct conditions *conditions)
{
    struct limits limits = limits_of(conditions, judge->snapshot);
    limits.above = judge->options->above;
    limits.below = MIN(limits.below, judge->snapshot->current + 1);
    limits.written_by_ms = MIN(limits.written_by_ms, judge->snapshot->now_ms);
    return limits;
}

static struct ruling apply(const struct judge *judge, const struct sweep_rule *rule)
{
    struct ruling ruling = keep(RULING_BY_LIMITS, rule);
    ruling.conditions = rule ? &rule->conditions : &judge->options->conditions;
    if (limits_refusal(ruling.conditions))
        ruling.kind = RULING_REFUSED;
    else if (is_stopped(judge->options) || awaits_idle_clock(judge, ruling.conditions))
        ruling.kind = RULING_HELD;
    else
        ruling.limits = limits_for(judge, ruling.conditions);
    return ruling;
}

struct ruling verdict_ruling(const struct judge *judge, struct slice key)
{
    if (!options_cover(judge->options, key))
        return keep(RULING_NO_MATCH, NULL);
    const struct sweep_rule *rule = first_rule(judge->db, key, true);
    if (rule)
        return keep(RULING_NEVER, rule);
    if (is_queue_in_settings(key))
        return keep(RULING_QUEUE, NULL);
    if (!follows_rules(judge->options))
        return apply(judge, NULL);
    rule = first_rule(judge->db, key, false);
    return rule ? apply(judge, rule) : keep(RULING_NO_MATCH, NULL);
}

void verdict_prepare(const struct judge *judge, struct batch *keys, int64_t *kept)
{
    for (size_t i = 0; i < keys->count; i++) {
        struct row *row = &keys->at[i];
        struct ruling ruling = verdict_ruling(judge, row->key);
        row->limits = ruling.limits;
        row->rule = ruling.rule && ruling.kind == RULING_BY_LIMITS ? rule_stats_of(ruling.rule->text) : NULL;
        row->unwanted = limits_are_met_by_none(&row->limits);
        if (kept && ruling.kind != RULING_BY_LIMITS)
            kept[ruling.kind]++;
    }
    batch_prune(keys);
    batch_sort(keys);
}

static bool hinders(const struct judge *judge, const struct conditions *conditions, struct buffer *why)
{
    const char *refusal = limits_refusal(conditions);
    if (!refusal && !awaits_idle_clock(judge, conditions))
        return false;
    if (why && refusal)
        buffer_printf(why, "%s", refusal);
    else if (why)
        holds_describe_idle(conditions->unused_for_ms, why);
    return true;
}

enum hindrance verdict_hindrance(const struct judge *judge, struct buffer *why)
{
    if (!follows_rules(judge->options))
        return hinders(judge, &judge->options->conditions, why) ? HINDERED_WHOLLY : HINDERED_NOT;
    if (is_stopped(judge->options)) {
        holds_describe_stop(why);
        buffer_printf(why, ". To see what would go, add FORCE to a dry run or a scan");
        return HINDERED_WHOLLY;
    }
    size_t rules = 0, hindered = 0;
    for (size_t i = 0; i < settings->sweep.count; i++) {
        if (rule_may_delete(&settings->sweep.at[i], judge->db)) {
            rules++;
            hindered += hinders(judge, &settings->sweep.at[i].conditions, hindered == 0 ? why : NULL);
        }
    }
    if (hindered == 0)
        return HINDERED_NOT;
    return hindered == rules ? HINDERED_WHOLLY : HINDERED_PARTLY;
}

struct limits verdict_widest_limits(const struct judge *judge)
{
    if (!follows_rules(judge->options))
        return apply(judge, NULL).limits;
    struct limits widest = LIMITS_MET_BY_NONE;
    for (size_t i = 0; i < settings->sweep.count; i++)
        if (rule_may_delete(&settings->sweep.at[i], judge->db))
            widest = limits_join(widest, apply(judge, &settings->sweep.at[i]).limits);
    return widest;
}

/* The conditions of all rules that can delete in the database, or of the command, folded into one. */
static struct conditions any_conditions(const struct options *options, int db)
{
    struct conditions any = options->conditions;
    for (size_t i = 0; follows_rules(options) && i < settings->sweep.count; i++) {
        const struct sweep_rule *rule = &settings->sweep.at[i];
        if (rule_may_delete(rule, db)) {
            any.unused_for_ms = MAX(any.unused_for_ms, rule->conditions.unused_for_ms);
            any.unstamped |= rule->conditions.unstamped;
        }
    }
    return any;
}

bool verdict_needs_idle_times(const struct options *options, int db)
{
    return any_conditions(options, db).unused_for_ms > 0;
}

bool verdict_reaches_unstamped(const struct options *options, int db)
{
    return any_conditions(options, db).unstamped;
}

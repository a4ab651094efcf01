#include "sweep/verdict.h"

#include "base/glob.h"
#include "settings/settings.h"
#include "sweep/rules.h"
#include "use/holds.h"
#include "use/use.h"

#include <sys/param.h>

static bool follows_rules(const struct proposal *proposal)
{
    return proposal->proposer != BY_CONDITIONS && proposal->proposer != BY_STAMPS;
}

const struct rule_index *verdict_proposing_rules(const struct proposal *proposal)
{
    return proposal->proposer == BY_GIVEN_RULES ? proposal->given : rules_in_force();
}

bool verdict_may_propose(const struct proposal *proposal, const struct sourced_rule *rule, int db)
{
    if (!rule_may_delete(rule->rule, db))
        return false;
    return proposal->proposer == BY_OWN_RULES ? rule->source->is_own : !rule->source->is_idle;
}

/* From conditions to limits */

bool verdict_awaits_counter(const struct conditions *conditions, const struct snapshot *snapshot)
{
    return conditions->below > snapshot->current;
}

static bool rules_are_held(const struct proposal *proposal)
{
    return follows_rules(proposal) && holds_rules_are_stopped();
}

static bool awaits_idle_clock(const struct judge *judge, const struct conditions *conditions)
{
    return holds_unused_for(judge->node, judge->db, conditions->unused_for_ms, NULL);
}

/* A key written since the snapshot has a higher number or, if the database was flushed, a later time. */
static struct limits limits_for(const struct judge *judge, const struct conditions *conditions)
{
    struct limits limits = limits_of(conditions, judge->snapshot);
    limits.above = judge->proposal->above;
    if (judge->proposal->proposer == BY_STAMPS) {
        limits.doubts_stamps = false;
        return limits;
    }
    limits.below = MIN(limits.below, judge->snapshot->current + 1);
    limits.written_by_ms = MIN(limits.written_by_ms, judge->snapshot->now_ms);
    return limits;
}

/* What one rule, or with NULL the command, would say by itself. */
static struct ruling ruling_of(const struct judge *judge, const struct sourced_rule *rule)
{
    const struct conditions *conditions = rule ? &rule->rule->conditions : &judge->proposal->conditions;
    struct ruling ruling = {.proposer = rule, .limits = LIMITS_MET_BY_NONE};
    if (holds_refusal(conditions))
        ruling.kept = KEPT_REFUSED;
    else if (rule && verdict_awaits_counter(conditions, judge->snapshot))
        ruling.kept = KEPT_WAITING;
    else if (!judge->proposal->rehearses &&
             (rules_are_held(judge->proposal) || awaits_idle_clock(judge, conditions)))
        ruling.kept = KEPT_HELD;
    else
        ruling.limits = limits_for(judge, conditions);
    return ruling;
}

/* One key */

static bool is_first_of_its_source(const struct sourced_rule *rule, const struct rule_matches *matches)
{
    for (size_t i = 0; i < matches->count; i++)
        if (matches->at[i]->source == rule->source && matches->at[i]->order < rule->order &&
            !matches->at[i]->rule->never)
            return false;
    return true;
}

/* Among proxies the most specific proposal stands for all: it would object to each of the others, and so
 * would all that objects to it. */
static const struct sourced_rule *proposer_among(const struct judge *judge,
                                                 const struct rule_matches *matches)
{
    const struct sourced_rule *best = NULL;
    for (size_t i = 0; i < matches->count; i++) {
        const struct sourced_rule *rule = matches->at[i];
        bool is_better = !best || rule->rule->specificity > best->rule->specificity ||
                         (rule->rule->specificity == best->rule->specificity && rule->order < best->order);
        if (is_better && verdict_may_propose(judge->proposal, rule, judge->db) &&
            is_first_of_its_source(rule, matches))
            best = rule;
    }
    return best;
}

struct slice verdict_pattern(const struct judge *judge, const struct ruling *ruling)
{
    if (ruling->proposer)
        return ruling->proposer->rule->pattern;
    return judge->proposal->match.data ? judge->proposal->match : SLICE("*");
}

static bool has_a_say(const struct judge *judge, const struct ruling *ruling, const struct sourced_rule *rule)
{
    const struct sourced_rule *proposer = ruling->proposer;
    size_t specificity =
        proposer ? proposer->rule->specificity : pattern_specificity(verdict_pattern(judge, ruling));
    if (rule->rule->specificity != specificity)
        return rule->rule->specificity > specificity;
    return proposer && rule->source != proposer->source && judge->proposal->proposer != BY_GIVEN_RULES;
}

static void hear_objections(const struct judge *judge, const struct rule_matches *matches,
                            struct ruling *ruling)
{
    struct limits proposed = ruling->limits;
    for (size_t i = 0; i < matches->count; i++) {
        const struct sourced_rule *rule = matches->at[i];
        if (!has_a_say(judge, ruling, rule))
            continue;
        struct limits both = limits_meet(proposed, ruling_of(judge, rule).limits);
        if (memcmp(&both, &proposed, sizeof both) == 0)
            continue;
        ruling->limits = limits_meet(ruling->limits, both);
        if (!ruling->objector || rule->rule->specificity > ruling->objector->rule->specificity)
            ruling->objector = rule;
    }
    if (limits_are_met_by_none(&ruling->limits))
        ruling->kept = ruling->objector ? KEPT_SPECIFIC : KEPT_WRITTEN;
}

static const struct sourced_rule *protection_among(const struct rule_matches *matches)
{
    const struct sourced_rule *first = NULL;
    for (size_t i = 0; i < matches->count; i++)
        if (matches->at[i]->rule->never && (!first || matches->at[i]->order < first->order))
            first = matches->at[i];
    return first;
}

/* Queues that tasks name are known only to Redis: see verdict.lua. */
static bool is_queue_in_settings(struct slice key)
{
    for (size_t i = 0; i < settings->timeout_captures.count; i++)
        if (slice_equal(settings->timeout_captures.at[i], key))
            return true;
    return settings->timeout_queue.data && slice_equal(settings->timeout_queue, key);
}

static struct ruling keep(enum kept_reason reason, const struct sourced_rule *proposer,
                          const struct sourced_rule *objector)
{
    return (struct ruling){reason, proposer, objector, LIMITS_MET_BY_NONE};
}

struct ruling verdict_ruling(const struct judge *judge, struct slice key)
{
    static struct rule_matches matches;
    const struct proposal *proposal = judge->proposal;
    if (own_key_is(key) || (proposal->match.data && !glob_match(proposal->match, key)))
        return keep(KEPT_NO_MATCH, NULL, NULL);
    if (proposal->proposer == BY_STAMPS)
        return ruling_of(judge, NULL);

    matches.count = 0;
    rule_index_match(verdict_proposing_rules(proposal), judge->db, key, &matches);
    const struct sourced_rule *proposer = follows_rules(proposal) ? proposer_among(judge, &matches) : NULL;
    if (proposal->proposer == BY_GIVEN_RULES)
        rule_index_match(rules_in_force(), judge->db, key, &matches);
    if (protection_among(&matches))
        return keep(KEPT_NEVER, proposer, protection_among(&matches));
    if (is_queue_in_settings(key))
        return keep(KEPT_TASK_QUEUE, proposer, NULL);
    if (follows_rules(proposal) && !proposer)
        return keep(KEPT_NO_MATCH, NULL, NULL);
    struct ruling ruling = ruling_of(judge, proposer);
    if (ruling.kept == KEPT_NOT)
        hear_objections(judge, &matches, &ruling);
    return ruling;
}

const struct sourced_rule *verdict_deleting_rule(const struct ruling *ruling)
{
    bool is_of_one_list = ruling->proposer && ruling->objector && !ruling->objector->rule->never &&
                          ruling->objector->source == ruling->proposer->source;
    return is_of_one_list ? ruling->objector : ruling->proposer;
}

struct ruling verdict_apply(const struct judge *judge, struct row *row)
{
    struct ruling ruling = verdict_ruling(judge, row->key);
    row->limits = ruling.limits;
    if (ruling.kept == KEPT_NOT)
        use_add_terms(&row->limits, judge->node, judge->db, row->key, judge->proposal->rehearses);
    row->rule = ruling.kept == KEPT_NOT && judge->proposal->proposer == BY_OWN_RULES
                    ? rule_stats_of(verdict_deleting_rule(&ruling)->rule->text)
                    : NULL;
    return ruling;
}

void verdict_prepare(const struct judge *judge, struct batch *keys, int64_t *kept)
{
    for (size_t i = 0; i < keys->count; i++) {
        enum kept_reason reason = verdict_apply(judge, &keys->at[i]).kept;
        keys->at[i].unwanted = reason != KEPT_NOT;
        if (kept && reason != KEPT_NOT)
            kept[reason]++;
    }
    batch_prune(keys);
    batch_sort(keys);
}

/* All keys */

struct limits verdict_widest_limits(const struct judge *judge)
{
    if (!follows_rules(judge->proposal))
        return ruling_of(judge, NULL).limits;
    const struct rule_index *rules = verdict_proposing_rules(judge->proposal);
    struct limits widest = LIMITS_MET_BY_NONE;
    for (size_t i = 0; i < rules->count; i++)
        if (verdict_may_propose(judge->proposal, &rules->at[i], judge->db))
            widest = limits_join(widest, ruling_of(judge, &rules->at[i]).limits);
    return widest;
}

static bool hinders(const struct judge *judge, const struct conditions *conditions, struct buffer *why)
{
    const char *refusal = holds_refusal(conditions);
    if (!refusal && !awaits_idle_clock(judge, conditions))
        return false;
    if (why && refusal)
        buffer_printf(why, "%s", refusal);
    else if (why)
        holds_unused_for(judge->node, judge->db, conditions->unused_for_ms, why);
    return true;
}

enum hindrance verdict_hindrance(const struct judge *judge, struct buffer *why)
{
    if (!follows_rules(judge->proposal))
        return hinders(judge, &judge->proposal->conditions, why) ? HINDERED_WHOLLY : HINDERED_NOT;
    if (rules_are_held(judge->proposal)) {
        holds_describe_stop(why);
        return HINDERED_WHOLLY;
    }
    const struct rule_index *rules = verdict_proposing_rules(judge->proposal);
    size_t count = 0, hindered = 0;
    for (size_t i = 0; i < rules->count; i++) {
        if (verdict_may_propose(judge->proposal, &rules->at[i], judge->db)) {
            count++;
            hindered += hinders(judge, &rules->at[i].rule->conditions, hindered == 0 ? why : NULL);
        }
    }
    if (hindered == 0)
        return HINDERED_NOT;
    return hindered == count ? HINDERED_WHOLLY : HINDERED_PARTLY;
}

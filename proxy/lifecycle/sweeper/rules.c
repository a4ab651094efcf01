#include "lifecycle/sweeper/rules.h"

#include "base/glob.h"

#include <sys/param.h>

/* A key written since the pass began has a higher number or, if the database was flushed, a later time. */
static struct limits limits_for(const struct walk *walk, const struct conditions *conditions)
{
    struct limits limits = limits_of(conditions, &walk->marks);
    limits.below = MIN(limits.below, walk->marks.current + 1);
    limits.written_by_ms = MIN(limits.written_by_ms, walk->marks.now_ms);
    return limits;
}

struct limits rules_widest_limits(const struct walk *walk)
{
    if (!walk->pass->kind->in_background)
        return limits_for(walk, &walk->pass->options.conditions);
    struct limits widest = LIMITS_MET_BY_NONE;
    for (size_t i = 0; i < settings->sweep.count; i++)
        if (!settings->sweep.at[i].never)
            widest = limits_join(widest, limits_for(walk, &settings->sweep.at[i].conditions));
    return widest;
}

static const struct sweep_rule *first_rule(struct slice key, bool never)
{
    for (size_t i = 0; i < settings->sweep.count; i++) {
        const struct sweep_rule *rule = &settings->sweep.at[i];
        if (rule->never == never && glob_match(rule->pattern, key))
            return rule;
    }
    return NULL;
}

static bool names(struct slice setting, struct slice key)
{
    return setting.data && slice_equal(setting, key);
}

/* NULL if nothing could make the key go. Queues that tasks name are known only to Redis: see stale.lua. */
static const struct conditions *conditions_for(const struct pass *pass, struct slice key)
{
    if (!options_cover(&pass->options, key) || names(settings->timeout_queue, key) ||
        names(settings->timeout_capture, key) || first_rule(key, true))
        return NULL;
    if (!pass->kind->in_background)
        return &pass->options.conditions;
    const struct sweep_rule *rule = first_rule(key, false);
    return rule ? &rule->conditions : NULL;
}

void rules_apply(const struct walk *walk, struct batch *keys)
{
    for (size_t i = 0; i < keys->count; i++) {
        struct row *row = &keys->at[i];
        const struct conditions *conditions = conditions_for(walk->pass, row->key);
        row->limits = conditions ? limits_for(walk, conditions) : LIMITS_MET_BY_NONE;
        row->unwanted = limits_are_met_by_none(&row->limits);
    }
    batch_prune(keys);
    batch_sort(keys);
}

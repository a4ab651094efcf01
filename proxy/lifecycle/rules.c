#include "lifecycle/rules.h"

#include "base/glob.h"
#include "lifecycle/idle_clock.h"

#include <inttypes.h>
#include <sys/param.h>

static struct {
    bool refused, waiting, above_current;
} warned;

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
    if (!walk->pass->by_rules)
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
    if (!pass->by_rules)
        return &pass->options.conditions;
    const struct sweep_rule *rule = first_rule(key, false);
    return rule ? &rule->conditions : NULL;
}

void rules_apply(const struct walk *walk, struct batch *keys)
{
    for (size_t i = 0; i < keys->count; i++) {
        struct row *row = &keys->at[i];
        const struct conditions *conditions = conditions_for(walk->pass, row->key);
        struct limits limits = conditions ? limits_for(walk, conditions) : LIMITS_MET_BY_NONE;
        row->unwanted = !limits_admit(&limits, row->lcn, row->written_ms);
        row->unused_ms = limits.unused_ms;
    }
    batch_prune(keys);
}

static bool is_news(bool *told)
{
    bool news = !*told;
    *told = true;
    return news;
}

static void warn_of(const struct sweep_rule *rule, const struct marks *marks, int db)
{
    const struct conditions *conditions = &rule->conditions;
    const char *refusal = limits_refusal(conditions);
    if (refusal && is_news(&warned.refused))
        log_warning("the sweep rule for '%.*s' deletes nothing: %s", SLICE_SHOWN(rule->pattern), refusal);
    if (conditions->unused_for_ms > idle_clock_horizon_ms() && is_news(&warned.waiting))
        log_warning(
            "the sweep rule for '%.*s' waits out its UNUSED-FOR: Redis's idle times lost their meaning",
            SLICE_SHOWN(rule->pattern));
    if (conditions->below > marks->current && is_news(&warned.above_current))
        log_warning("the sweep rule for '%.*s' has BELOW %" PRId64 ", above the current LCN %" PRId64
                    " of db %d: even new keys meet it",
                    SLICE_SHOWN(rule->pattern), conditions->below, marks->current, db);
}

void rules_warn(const struct marks *marks, int db)
{
    for (size_t i = 0; i < settings->sweep.count; i++)
        if (!settings->sweep.at[i].never)
            warn_of(&settings->sweep.at[i], marks, db);
}

void rules_forget_warnings(void)
{
    memset(&warned, 0, sizeof warned);
}

static const char *first_refusal(const struct rule_list *rules)
{
    const char *refusal = NULL;
    for (size_t i = 0; i < rules->count && !refusal; i++)
        refusal = rules->at[i].never ? NULL : limits_refusal(&rules->at[i].conditions);
    return refusal;
}

bool rules_check(const struct settings *candidate, struct buffer *error)
{
    const char *refusal = first_refusal(&candidate->sweep);
    if (!refusal || refusal == first_refusal(&settings->sweep))
        return true;
    buffer_printf(error, "sweep: %s", refusal);
    return false;
}

#include "sweep/rule_checks.h"

#include "base/health.h"
#include "base/log.h"
#include "pass/limits.h"
#include "use/idle_clock.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    MINUTE_MS = 60000,
};

static struct {
    bool refused, waiting, above_current;
} warned;

static bool is_news(bool *told)
{
    bool news = !*told;
    *told = true;
    return news;
}

static void warn_of(const struct sweep_rule *rule, const struct snapshot *snapshot, int db)
{
    const struct conditions *conditions = &rule->conditions;
    const char *refusal = limits_refusal(conditions);
    if (refusal && is_news(&warned.refused))
        log_warning("the sweep rule for '%.*s' deletes nothing: %s", SLICE_SHOWN(rule->pattern), refusal);
    if (conditions->unused_for_ms > idle_clock_believed_ms(NULL) && !refusal && is_news(&warned.waiting))
        log_warning("the sweep rule for '%.*s' is held: it waits out its UNUSED-FOR, as Redis's idle times "
                    "lost their meaning",
                    SLICE_SHOWN(rule->pattern));
    if (conditions->below > snapshot->current && is_news(&warned.above_current))
        log_warning("the sweep rule for '%.*s' has BELOW %" PRId64 ", above the current LCN %" PRId64
                    " of db %d: even new keys meet it",
                    SLICE_SHOWN(rule->pattern), conditions->below, snapshot->current, db);
}

void rule_checks_warn(const struct snapshot *snapshot, int db)
{
    for (size_t i = 0; i < settings->sweep.count; i++)
        if (rule_may_delete(&settings->sweep.at[i], db))
            warn_of(&settings->sweep.at[i], snapshot, db);
}

static void warn_of_duration(const struct sweep_rule *rule)
{
    int64_t duration_ms = MAX(rule->conditions.older_than_ms, rule->conditions.unused_for_ms);
    if (duration_ms != CONDITION_UNSET && duration_ms < MINUTE_MS)
        log_warning("the sweep rule '%s' has a duration of under a minute", rule->text.data);
}

void rule_checks_begin(void)
{
    memset(&warned, 0, sizeof warned);
    for (size_t i = 0; i < settings->sweep.count; i++)
        warn_of_duration(&settings->sweep.at[i]);
    rule_checks_report_health();
}

static const char *first_refusal(const struct rule_list *rules)
{
    const char *refusal = NULL;
    for (size_t i = 0; i < rules->count && !refusal; i++)
        refusal = rules->at[i].never ? NULL : limits_refusal(&rules->at[i].conditions);
    return refusal;
}

void rule_checks_report_health(void)
{
    static struct health_source health = {.job = HEALTH_SWEEPING};
    const char *refusal = first_refusal(&settings->sweep);
    char *problem = refusal ? alloc_printf("a sweep rule cannot be applied: %s", refusal) : NULL;
    health_report(&health, problem);
    free(problem);
}

bool rule_checks_accept(const struct settings *candidate, struct buffer *error)
{
    const char *refusal = first_refusal(&candidate->sweep);
    if (!refusal || refusal == first_refusal(&settings->sweep))
        return true;
    buffer_printf(error, "sweep: %s", refusal);
    return false;
}

/* background.c: the pass by this proxy's rules, which runs when it starts and sweep-interval after each ends.
 *
 *     RESTING -> REFRESHING -> QUEUING -> SWEEPING -> RECORDING -> RESTING
 *
 * A proxy without a rule that deletes stays at rest, and sends Redis nothing. Whatever keeps one from
 * sweeping, other than Redis being away, is reported as health. */
#include "sweep/sweep.h"

#include "base/health.h"
#include "coord/lease.h"
#include "settings/settings.h"
#include "upstream/errors.h"
#include "upstream/facts.h"
#include "use/holds.h"
#include "use/last_use.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    RETRY_US = SECOND_US,
    FAILED_PASS_RETRY_US = 10 * SECOND_US, /* so that health recovers soon after the cause is mended */
    MINUTE_MS = 60000,
};

static enum state {
    RESTING,
    REFRESHING, /* the rules and the holds */
    QUEUING,    /* for the lease, since one proxy at a time sweeps */
    SWEEPING,
    RECORDING, /* the last uses of the keys that are left */
    STOPPED,   /* for good */
} state;

static int64_t rested_since_us, longest_rest_us; /* 0 at the start */
static struct pass *running;
static struct health_source health = {.job = HEALTH_SWEEPING};
static struct {
    bool refused, waiting;
} warned; /* of these rules */

static void on_lease(struct lease *changed, const char *error);
static struct lease lease = {.name = "sweep", .changed = on_lease};

static void enter(enum state next)
{
    enum state former = state;
    if (former == STOPPED)
        return;
    state = next;
    if (former == SWEEPING || former == RECORDING || next == SWEEPING)
        holds_note_rules_running(next == SWEEPING || next == RECORDING);
    if (next == QUEUING)
        lease_want(&lease);
    else if (next != SWEEPING && next != RECORDING)
        lease_give_up(&lease);
}

static void rest_at_most(int64_t rest_us)
{
    rested_since_us = loop_now_us();
    longest_rest_us = rest_us;
    enter(RESTING);
}

/* An outage or a failover shows in health already, and ends by itself. */
static void report_health(const char *error)
{
    if (state != STOPPED && (!error || error_kind_of(slice_of(error)) != ERROR_PASSING))
        health_report(&health, error);
}

static void fail(const char *error)
{
    log_warning("background sweep: %s", error);
    report_health(error);
    sweeper_stats.passes_failed++;
    rest_at_most(RETRY_US);
}

/* Telling the operator of rules that do nothing, or more than was probably meant */

static bool is_news(bool *told)
{
    bool news = !*told;
    *told = true;
    return news;
}

static void warn_of_idle_rules(const struct walk *walk)
{
    for (size_t i = 0; i < settings->sweep.count; i++) {
        const struct sweep_rule *rule = &settings->sweep.at[i];
        const char *refusal = holds_refusal(&rule->conditions);
        if (!rule_may_delete(rule, walk->db))
            continue;
        if (refusal && is_news(&warned.refused))
            log_warning("the sweep rule for '%.*s' deletes nothing: %s", SLICE_SHOWN(rule->pattern), refusal);
        if (verdict_awaits_counter(&rule->conditions, &walk->snapshot) && is_news(&warned.waiting))
            log_warning("the sweep rule for '%.*s' has BELOW %" PRId64 ", above the current LCN %" PRId64
                        " of db %d: it waits until the counter is there",
                        SLICE_SHOWN(rule->pattern), rule->conditions.below, walk->snapshot.current, walk->db);
    }
}

static void warn_of_short_durations(void)
{
    for (size_t i = 0; i < settings->sweep.count; i++) {
        const struct sweep_rule *rule = &settings->sweep.at[i];
        int64_t duration_ms = MAX(rule->conditions.older_than_ms, rule->conditions.unused_for_ms);
        if (duration_ms != CONDITION_UNSET && duration_ms < MINUTE_MS)
            log_warning("the sweep rule '%s' has a duration of under a minute", rule->text.data);
    }
}

static const char *first_refusal(const struct rule_list *rules)
{
    const char *refusal = NULL;
    for (size_t i = 0; i < rules->count && !refusal; i++)
        refusal = holds_refusal(&rules->at[i].conditions);
    return refusal;
}

void background_check_rules(void)
{
    static struct health_source rules_health = {.job = HEALTH_SWEEPING};
    const char *refusal = first_refusal(&settings->sweep);
    char *problem = refusal ? alloc_printf("a sweep rule cannot be applied: %s", refusal) : NULL;
    health_report(&rules_health, problem);
    free(problem);
}

static bool accepts_rules(const struct settings *candidate, struct buffer *error)
{
    const char *refusal = first_refusal(&candidate->sweep);
    if (!refusal || refusal == first_refusal(&settings->sweep))
        return true;
    buffer_printf(error, "sweep: %s", refusal);
    return false;
}

/* The states */

static void on_uses_recorded(void *context)
{
    (void)context;
    rest_at_most(INT64_MAX);
}

static void on_pass_ended(const struct pass *pass)
{
    running = NULL;
    for (const struct walk *walk = pass->walks; walk && !pass->error; walk = walk->next)
        warn_of_idle_rules(walk);
    report_health(pass->error);
    if (pass->error || !lease_is_held(&lease)) {
        rest_at_most(FAILED_PASS_RETRY_US);
    } else if (state != STOPPED) {
        enter(RECORDING);
        last_use_pass(on_uses_recorded, NULL);
    }
}

static void on_lease(struct lease *changed, const char *error)
{
    if (state == QUEUING && lease_is_held(changed)) {
        struct proposal proposal = PROPOSAL(BY_OWN_RULES);
        proposal.rehearses = settings->sweep_dryrun;
        enter(SWEEPING);
        running = sweep_pass(&proposal, NULL, on_pass_ended);
        pass_walk_all_databases(running);
    } else if (state == QUEUING && error) {
        fail(error);
    } else if (state == SWEEPING && lease_holder(changed).size > 0 && !lease_is_held(changed) && !error) {
        pass_stop(running, NULL);
    }
}

static void on_refreshed(void *context, const char *error)
{
    (void)context;
    if (error)
        fail(error);
    else
        enter(QUEUING);
}

void background_tend(void)
{
    if (state == RECORDING || (state == RESTING && longest_rest_us != RETRY_US))
        sweeper_stats.last_progress_us = loop_now_us();
    int64_t rest_us = MIN(longest_rest_us, settings->sweep_interval_ms * MILLISECOND_US);
    if (state != RESTING || loop_now_us() - rested_since_us < rest_us)
        return;
    if (rules_may_delete(&settings->sweep, RULE_ANY_DB)) {
        enter(REFRESHING);
        sweep_refresh(BY_OWN_RULES, on_refreshed, NULL);
    } else {
        report_health(NULL);
        account_show_rehearsal(NULL);
        sweeper_stats.passes_completed++;
        rest_at_most(INT64_MAX);
    }
}

static void on_settings_changed(void)
{
    memset(&warned, 0, sizeof warned);
    warn_of_short_durations();
    background_check_rules();
    if (!settings->sweep_dryrun)
        account_show_rehearsal(NULL);
    if (health.problem)
        longest_rest_us = 0;
}

void background_start(void)
{
    on_settings_changed();
    settings_on_change(on_settings_changed);
    settings_add_check(accepts_rules);
}

void background_stop(void)
{
    enter(STOPPED);
}

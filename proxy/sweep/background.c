/* background.c: wait -> renew the holds -> ask each master for its databases -> take the sweep lock -> sweep
 * -> give the lock back. Whatever keeps it from sweeping, other than Redis being away, is reported as health.
 */
#include "sweep/background.h"

#include "base/health.h"
#include "pass/keyspace.h"
#include "pass/runner.h"
#include "sweep/holds.h"
#include "sweep/rule_checks.h"
#include "sweep/sweep.h"
#include "sweep/sweep_lock.h"
#include "upstream/facts.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    RETRY_US = SECOND_US,
    LOCK_RETRY_US = 250 * MILLISECOND_US,
    FAILED_PASS_RETRY_US = 10 * SECOND_US, /* so that health recovers soon after the cause is mended */
};

static enum {
    WAITING,   /* the timer runs, once Redis is known */
    PREPARING, /* the holds, the databases or the lock have been asked for */
    SWEEPING,
} state;

static struct timer *timer;
static int64_t rested_since_us; /* 0 before the first pass */
static bool troubled;           /* the last attempt failed */
static bool shutting_down;
static struct pass *running;
static struct databases databases;
static struct health_source health = {.job = HEALTH_SWEEPING};

static void note_progress(void)
{
    sweeper_stats.last_progress_us = clock_now_us();
}

static int64_t interval_us(void)
{
    return settings->sweep_interval_ms * MILLISECOND_US;
}

static void try_again_within(int64_t delay_us)
{
    state = WAITING;
    timer_start(timer, MIN(delay_us, interval_us()));
}

static void rest(void)
{
    rested_since_us = clock_now_us();
    try_again_within(health.problem ? FAILED_PASS_RETRY_US : interval_us());
}

/* An outage or a failover shows in health already, and ends by itself. */
static void report_health(const char *error)
{
    static const char *const passing[] = {
        "ERR lcnproxy", "LOADING", "BUSY", "READONLY",  "MASTERDOWN", "CLUSTERDOWN",
        "TRYAGAIN",     "MOVED",   "ASK",  "UNBLOCKED", "NOREPLICAS", "ERR Script attempted to access"};
    for (size_t i = 0; error && i < COUNT_OF(passing); i++)
        if (slice_starts_with(slice_of(error), slice_of(passing[i])))
            return;
    if (!shutting_down)
        health_report(&health, error);
}

static void note_trouble(const char *error)
{
    log_warning("background sweep: %s", error);
    report_health(error);
    sweeper_stats.passes_failed++;
    troubled = true;
}

static void on_holds_renewed(void *walk, const char *error)
{
    if (error)
        walk_fail(walk, error);
    else
        sweep_step(walk);
}

/* After a failed step the server may be another, with an old backup in it. */
static void step(struct walk *walk)
{
    if (walk->position.part == PART_UNCHOSEN)
        rule_checks_warn(&walk->snapshot, walk->db);
    else if (walk->failures == 0)
        note_progress();
    if (walk->failures > 0)
        holds_refresh(on_holds_renewed, walk);
    else
        sweep_step(walk);
}

static void on_pass_ended(struct pass *pass)
{
    running = NULL;
    troubled |= pass->error != NULL;
    if (pass->error || !troubled)
        report_health(pass->error);
    sweep_release(pass);
    holds_note_rules_running(false);
    sweep_lock_release();
    rest();
}

#define IN_BACKGROUND .in_background = true, .step = step, .release = on_pass_ended
static const struct pass_kind deleting = {.name = "background sweep", DELETING_SWEEP, IN_BACKGROUND};
static const struct pass_kind rehearsing = {.name = "background dry run", DRY_SWEEP, IN_BACKGROUND};

static void start_pass(void)
{
    struct options options = options_default();
    options.given = OPTION_RULES | (settings->sweep_dryrun ? OPTION_FORCE : 0);
    state = SWEEPING;
    holds_note_rules_running(true);
    running = runner_start(settings->sweep_dryrun ? &rehearsing : &deleting, &options);
    for (size_t i = 0; i < databases.count; i++) {
        const struct database *database = &databases.at[i];
        runner_add_walk(running, database->node, database->db)->walks_stamps =
            !verdict_reaches_unstamped(&options, database->db);
    }
}

static void on_nothing_to_sweep(void)
{
    if (!troubled) {
        report_health(NULL);
        sweeper_stats.passes_completed++;
        holds_note_rules_running(false);
    }
    rest();
}

static void on_lock(enum sweep_lock_result result, const char *error)
{
    if (result == LOCK_TAKEN && shutting_down) {
        sweep_lock_release();
    } else if (result == LOCK_TAKEN) {
        start_pass();
    } else if (result == LOCK_NOT_NEEDED) {
        on_nothing_to_sweep();
    } else if (result == LOCK_HELD_ELSEWHERE && state == SWEEPING) {
        runner_stop(running, NULL);
    } else if (result == LOCK_HELD_ELSEWHERE) {
        try_again_within(LOCK_RETRY_US);
    } else {
        note_trouble(error);
        try_again_within(RETRY_US);
    }
}

static void take_lock(struct databases found)
{
    struct words numbers = {0};
    databases.at = alloc_resize(databases.at, found.count * sizeof *found.at);
    databases.count = found.count;
    for (size_t i = 0; i < found.count; i++) {
        databases.at[i] = found.at[i];
        words_add_integer(&numbers, found.at[i].db);
    }
    sweep_lock_take(&numbers, rules_may_delete(&settings->sweep, RULE_ANY_DB), on_lock);
}

static void on_surveyed(void *context, struct databases found, const char *error)
{
    (void)context;
    if (error)
        note_trouble(error);
    if (found.count > 0)
        take_lock(found);
    else if (troubled)
        try_again_within(RETRY_US);
    else
        on_nothing_to_sweep();
}

static void on_holds_known(void *context, const char *error)
{
    (void)context;
    if (error) {
        note_trouble(error);
        try_again_within(RETRY_US);
    } else {
        keyspace_survey(on_surveyed, NULL);
    }
}

static void on_timer(void *context)
{
    (void)context;
    if (shutting_down)
        return;
    troubled = !facts.reachable || facts.is_loading;
    if (troubled || facts.is_replica) {
        try_again_within(RETRY_US);
        return;
    }
    state = PREPARING;
    holds_refresh(on_holds_known, NULL);
}

static void on_facts(void)
{
    if (state == WAITING && rested_since_us == 0 && facts.known && !troubled)
        timer_start(timer, 0);
    if (state == WAITING && !troubled)
        note_progress();
    rule_checks_report_health();
}

static void on_settings_changed(void)
{
    rule_checks_begin();
    if (state == WAITING && rested_since_us != 0)
        timer_start(timer, health.problem ? 0 : rested_since_us + interval_us() - clock_now_us());
}

void background_start(void)
{
    timer = timer_new(on_timer, NULL);
    note_progress();
    sweep_lock_start();
    rule_checks_begin();
    facts_on_check(on_facts);
    settings_on_change(on_settings_changed);
    settings_add_check(rule_checks_accept);
}

void background_stop(void)
{
    shutting_down = true;
}

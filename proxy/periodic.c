/* Nothing else polls. A row reads the masters' facts (upstream/facts.h), which cost Redis nothing more, and
 * sends a command only if they, or a message from Redis, show that there is something to do. */
#include "periodic.h"

#include "archive/archive.h"
#include "archive/restore.h"
#include "base/loop.h"
#include "console/console.h"
#include "coord/lease.h"
#include "coord/shared.h"
#include "lcn/upkeep.h"
#include "pass/history.h"
#include "stamp/memory.h"
#include "sweep/rules.h"
#include "sweep/sweep.h"
#include "tasks/tasks.h"
#include "upstream/facts.h"
#include "upstream/key_watch.h"
#include "upstream/monitor.h"
#include "use/holds.h"
#include "use/last_use.h"
#include "use/look.h"
#include "use/use.h"

enum {
    TICK_MS = 100,
    AFTER_CHECK = 0, /* in place of a period: after any master's health check, passed or not */
};

enum condition {
    ALWAYS,
    READABLE, /* Redis answers, and has loaded its data */
    WRITABLE, /* and is no replica */
};

/* A row runs first as soon as its condition holds. */
static const struct chore {
    int period_ms;
    enum condition condition;
    void (*run)(void);
    void (*run_for_master)(
        struct node *master); /* in place of both: whenever a master's INFO has been read */
    unsigned also_in;         /* a bit for each run_mode in which it runs, besides RUN_SERVE */
} chores[] = {
    {100, ALWAYS, monitor_tick, .also_in = 1 << RUN_PURGE | 1 << RUN_RESTORE},
    {100, READABLE, .run = key_watches_follow_slots, .also_in = 1 << RUN_RESTORE},
    {1000, READABLE, .run = shared_tend, .also_in = 1 << RUN_RESTORE},
    {100, ALWAYS, .run = leases_tend, .also_in = 1 << RUN_RESTORE},
    {100, WRITABLE, .run = history_tend, .also_in = 1 << RUN_RESTORE},
    {1000, READABLE, .run = publish_tend},
    {.condition = ALWAYS, .run_for_master = look_at_facts},
    {100, READABLE, .run = look_at_changed_clients},
    {1000, READABLE, .run = use_note_blocked_readers},
    {AFTER_CHECK, READABLE, .run = last_use_follow_servers},
    {1000, WRITABLE, .run = holds_tend},
    {100, WRITABLE, .run = background_tend},
    {AFTER_CHECK, ALWAYS, .run = background_check_rules},
    {1000, ALWAYS, .run = traffic_sample},
    {.condition = READABLE, .run_for_master = stamp_memory_read_facts},
    {.condition = READABLE, .run_for_master = upkeep_tend},
    {100, READABLE, .run = upkeep_meet_masters},
    {100, ALWAYS, .run = archive_tend},
    {AFTER_CHECK, ALWAYS, .run = restore_file_when_ready, .also_in = 1 << RUN_RESTORE},
    {.condition = READABLE, .run_for_master = timeouts_review_master},
    {5000, READABLE, .run = timeouts_revisit},
    {100, ALWAYS, .run = timeouts_review_health},
};

static int64_t due_us[COUNT_OF(chores)];
static enum run_mode run_mode;

static bool may_run(const struct chore *chore)
{
    bool is_readable = facts.reachable && !facts.is_loading;
    return (run_mode == RUN_SERVE || chore->also_in & 1U << run_mode) &&
           (chore->condition == ALWAYS ||
            (is_readable && (chore->condition == READABLE || !facts.is_replica)));
}

static void run_if_due(size_t row)
{
    const struct chore *chore = &chores[row];
    if (chore->period_ms == AFTER_CHECK || loop_now_us() < due_us[row] || !may_run(chore))
        return;
    /* Half a tick early, so that a tick which comes a little late does not cost a whole one. */
    due_us[row] = loop_now_us() + (int64_t)(chore->period_ms - TICK_MS / 2) * MILLISECOND_US;
    chore->run();
}

static void tick(void *context)
{
    loop_after((int64_t)TICK_MS * MILLISECOND_US, tick, context);
    for (size_t row = 0; row < COUNT_OF(chores); row++)
        run_if_due(row);
}

static void on_check(void)
{
    for (size_t row = 0; row < COUNT_OF(chores); row++) {
        if (chores[row].run && chores[row].period_ms == AFTER_CHECK && may_run(&chores[row]))
            chores[row].run();
        else if (due_us[row] == 0)
            run_if_due(row);
    }
}

static void on_info(struct node *master, struct slice info)
{
    (void)info;
    ARRAY_FOREACH (const struct chore, chore, chores, COUNT_OF(chores))
        if (chore->run_for_master && may_run(chore))
            chore->run_for_master(master);
}

void periodic_start(enum run_mode mode)
{
    run_mode = mode;
    facts_on_check(on_check);
    facts_on_info(on_info);
    loop_after(0, tick, NULL);
}

/* publish.c: keeping this proxy's entries in the shared state equal to its settings; see rules.h.
 *
 *     SETTLED -> WRITING -> SETTLED                     its own entries differ, or are due for renewal
 *             -> ASKING -> WRITING -> SETTLED           a former proxy with its host and listen has left some
 *
 * The former proxy's entries go only after the new ones are in, and only once it has really gone: with
 * reuse-port the two overlap. */
#include "sweep/rules.h"

#include "base/health.h"
#include "base/identity.h"
#include "settings/settings.h"
#include "upstream/errors.h"
#include "upstream/facts.h"

#include <stdlib.h>
#include <sys/param.h>
#include <utlist.h>

enum {
    BINDS_AFTER_EXIT_MS = 3600 * 1000,
    RENEW_EVERY_MS = 120 * 1000,
    LONGEST_ASKING_GAP_US = 60 * SECOND_US,
    PATIENCE_US = SECOND_US,
    MOST_CHANGES = 32,
    CROWDED = 100, /* entries */
};

static enum {
    SETTLED,
    WRITING,
    ASKING, /* which proxies are running */
} state;

struct waiter {
    loop_callback callback;
    void *context;
    struct waiter *next;
};

static struct waiter *waiters;
static struct timer *patience;
static struct {
    bool are_known;
    struct buffer ids; /* of those that had its place when it started, each followed by a space */
    int64_t ask_at_us, gap_us;
} predecessors;
static struct health_source health = {.job = HEALTH_SWEEPING};

static void publish(void);

static void tell_waiters(void *unused)
{
    (void)unused;
    struct waiter *all = waiters, *waiter, *next;
    waiters = NULL;
    timer_stop(patience);
    LL_FOREACH_SAFE (all, waiter, next) {
        waiter->callback(waiter->context);
        free(waiter);
    }
}

/* After a failure the next try is left to publish_tend. */
static void on_written(void *context, const char *error, size_t applied)
{
    (void)context, (void)applied;
    state = SETTLED;
    if (!error) {
        publish();
        return;
    }
    char *problem =
        alloc_printf("the rules cannot be published, so they do not bind other proxies: %s", error);
    if (error_kind_of(slice_of(error)) != ERROR_PASSING)
        health_report(&health, problem);
    free(problem);
    tell_waiters(NULL);
}

/* Its own entries */

static bool is_as_wanted(const struct shared_change *change)
{
    const struct shared_entry *entry = shared_find(RULES_SECTION, change->name);
    if (!entry || change->removes)
        return !entry && change->removes;
    return slice_equal(entry->value, change->value) &&
           (change->for_ms == 0 ||
            entry->until_ms > shared_now_ms() + BINDS_AFTER_EXIT_MS + RENEW_EVERY_MS / 4);
}

/* Both go in one script, so that a rule which becomes a `never` is at no moment neither. */
static bool write_own_entries(void)
{
    struct buffer proxy = {0}, names[2] = {0}, values[2] = {0};
    struct shared_change changes[2];
    size_t count = 0;
    buffer_printf(&proxy, "%s ", identity_own()->id.data);
    rules_write_own_place(&proxy);
    for (enum rules_entry_kind kind = ENTRY_SWEEP; kind <= ENTRY_NEVER; kind++) {
        rules_write_entry_name(kind, buffer_slice(&proxy), &names[kind]);
        rules_write_own(kind, &values[kind]);
        changes[count] =
            (struct shared_change){RULES_SECTION, buffer_slice(&names[kind]), buffer_slice(&values[kind]),
                                   .removes = buffer_size(&values[kind]) == 0,
                                   .for_ms = kind == ENTRY_SWEEP ? BINDS_AFTER_EXIT_MS + RENEW_EVERY_MS : 0};
        count += !is_as_wanted(&changes[count]);
    }
    if (count > 0)
        shared_write(changes, count, on_written, NULL);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        buffer_free(&names[i]);
        buffer_free(&values[i]);
    }
    buffer_free(&proxy);
    return count > 0;
}

/* What former proxies have left */

static bool is_of_predecessor(const struct rules_entry *entry)
{
    return entry->id.size > 0 && slice_contains(buffer_slice(&predecessors.ids), entry->id);
}

static void find_predecessors(void)
{
    struct buffer place = {0};
    rules_write_own_place(&place);
    for (const struct shared_entry *at = shared_first(RULES_SECTION); at; at = shared_next(at)) {
        struct rules_entry entry = rules_entry_of(at);
        if (slice_equal(entry.place, buffer_slice(&place)) && !slice_equal(entry.id, identity_own()->id))
            buffer_printf(&predecessors.ids, "%.*s ", SLICE_SHOWN(entry.id));
    }
    predecessors.are_known = true;
    buffer_free(&place);
}

static bool is_left_protection(const struct shared_entry *at)
{
    struct rules_entry entry = rules_entry_of(at);
    return entry.kind == ENTRY_NEVER && !rules_entry_is_running(&entry) && !is_of_predecessor(&entry);
}

/* Containers get a new host name at each start, and each would leave its protections for ever. Of equal ones
 * the one with the first name stays, so that proxies which tidy at once agree on it. */
static bool is_repeated(const struct shared_entry *entry)
{
    for (const struct shared_entry *at = shared_first(RULES_SECTION); at; at = shared_next(at))
        if (slice_equal(at->value, entry->value) && strcmp(at->name.data, entry->name.data) < 0 &&
            is_left_protection(at))
            return true;
    return false;
}

static bool is_crowded(void)
{
    size_t count = 0;
    for (const struct shared_entry *at = shared_first(RULES_SECTION); at; at = shared_next(at))
        count += rules_entry_of(at).kind == ENTRY_NEVER;
    return count >= CROWDED;
}

static void on_running_known(void *context, const char *error, size_t applied)
{
    struct shared_change removals[MOST_CHANGES];
    size_t count = 0;
    bool tidies = is_crowded();
    struct buffer running = {0};
    for (const struct shared_entry *at = shared_first(RULES_SECTION); !error && at; at = shared_next(at)) {
        struct rules_entry entry = rules_entry_of(at);
        if (is_of_predecessor(&entry) && (rules_entry_is_running(&entry) || count == MOST_CHANGES))
            buffer_printf(&running, "%.*s ", SLICE_SHOWN(entry.id));
        else if (is_of_predecessor(&entry) ||
                 (tidies && count < MOST_CHANGES && is_left_protection(at) && is_repeated(at)))
            removals[count++] = (struct shared_change){RULES_SECTION, at->name, .removes = true};
    }
    if (count > 0) {
        state = WRITING;
        predecessors.ask_at_us = 0; /* to see that they have gone */
        shared_write(removals, count, on_written, NULL);
    } else if (!error) {
        buffer_free(&predecessors.ids);
        buffer_move(&predecessors.ids, &running);
    }
    buffer_free(&running);
    if (count == 0)
        on_written(context, error, applied);
}

static bool ask_about_predecessors(void)
{
    bool is_first = !predecessors.are_known;
    if (is_first)
        find_predecessors();
    if ((buffer_size(&predecessors.ids) == 0 && !(is_first && is_crowded())) ||
        clock_now_us() < predecessors.ask_at_us)
        return false;
    predecessors.gap_us = MIN(predecessors.gap_us + SECOND_US / 4, LONGEST_ASKING_GAP_US);
    predecessors.ask_at_us = clock_now_us() + predecessors.gap_us;
    rules_find_running(on_running_known, NULL);
    return true;
}

/* The states */

static void publish(void)
{
    if (state != SETTLED || !shared_is_known())
        return;
    if (!facts.is_replica && write_own_entries()) {
        state = WRITING;
    } else if (!facts.is_replica && ask_about_predecessors()) {
        state = ASKING;
    } else {
        health_report(&health, NULL);
        tell_waiters(NULL);
    }
}

void publish_tend(void)
{
    publish();
}

void publish_when_settled(loop_callback callback, void *context)
{
    if ((state == SETTLED && shared_is_known()) || !facts.reachable) {
        callback(context);
        return;
    }
    struct waiter *waiter = alloc_zeroed(sizeof *waiter);
    *waiter = (struct waiter){callback, context, NULL};
    LL_APPEND(waiters, waiter);
    if (!timer_is_running(patience))
        timer_start(patience, PATIENCE_US);
}

void publish_start(void)
{
    patience = timer_new(tell_waiters, NULL);
    settings_on_change(publish);
    shared_on_change(RULES_SECTION, publish);
}

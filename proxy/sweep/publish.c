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
#include "settings/line.h"
#include "settings/settings.h"
#include "sweep/sweep.h"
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

/* LCN RULES, LCN PROTECT and LCN UNPROTECT, which read and change the entries of rules.h. */

enum {
    MOST_PROTECTIONS = 10000,
};

struct listing_of_rules {
    struct request *request;
    struct buffer maps;
    size_t count;
    bool is_too_large;
};

struct unprotecting {
    struct request *request;
    bool has_removed;
};

static struct slice pattern_of(const struct request *request)
{
    return request->args.at[2];
}

static bool has_failed(struct request *request, const char *error)
{
    if (error)
        request_fail(request, "%s", error);
    return error != NULL;
}

/* LCN RULES */

static void list_source(void *context, const char *source, const struct rule_list *rules)
{
    struct listing_of_rules *listing = context;
    listing->is_too_large |= !request_may_hold(listing->request, buffer_size(&listing->maps) + rules->bytes);
    for (size_t i = 0; i < rules->count && !listing->is_too_large; i++) {
        resp_map(&listing->maps, listing->request->protocol, 2);
        resp_bulk_text(&listing->maps, "rule");
        resp_bulk(&listing->maps, rules->at[i].text);
        resp_bulk_text(&listing->maps, "source");
        resp_bulk_text(&listing->maps, source);
        listing->count++;
    }
}

static void answer_rules(void *context, const char *error, size_t applied)
{
    (void)applied;
    struct listing_of_rules listing = {.request = context};
    if (has_failed(context, error))
        return;
    rules_each_source(list_source, &listing);
    if (listing.is_too_large) {
        buffer_free(&listing.maps);
        request_fail_for_memory(listing.request);
        return;
    }
    resp_array(&listing.request->reply, listing.count);
    buffer_move(&listing.request->reply, &listing.maps);
    request_finish(listing.request);
}

static void refresh_for_rules(void *request)
{
    shared_refresh(answer_rules, request);
}

void lcn_rules(struct request *request)
{
    publish_when_settled(refresh_for_rules, request);
}

/* LCN PROTECT */

static void on_protected(void *context, const char *error, size_t applied)
{
    (void)applied;
    struct request *request = context;
    if (has_failed(request, error))
        return;
    log_info("user %.*s protected '%.*s'", SLICE_SHOWN(verb_user(request)), SLICE_SHOWN(pattern_of(request)));
    resp_status(&request->reply, "OK");
    request_finish(request);
}

static size_t count_protections(void)
{
    size_t count = 0;
    for (const struct shared_entry *at = shared_first(RULES_SECTION); at; at = shared_next(at))
        count += rules_entry_of(at).kind == ENTRY_PROTECT;
    return count;
}

void lcn_protect(struct request *request)
{
    struct buffer name = {0}, rule = {0};
    rules_write_entry_name(ENTRY_PROTECT, pattern_of(request), &name);
    line_quote(pattern_of(request), &rule);
    buffer_printf(&rule, " never\n");
    struct shared_change change = {RULES_SECTION, buffer_slice(&name), .value = buffer_slice(&rule)};
    if (shared_find(RULES_SECTION, change.name) || count_protections() < MOST_PROTECTIONS)
        shared_write(&change, 1, on_protected, request);
    else
        request_fail(request, "ERR there are %d protections already: join some with wildcards",
                     MOST_PROTECTIONS);
    buffer_free(&name);
    buffer_free(&rule);
}

/* LCN UNPROTECT */

/* Appends the entry's rules that have another pattern, and returns whether any has this one. */
static bool write_without(const struct shared_entry *entry, struct slice pattern, struct buffer *rest)
{
    struct rule_list rules = {0};
    bool has_it = false;
    rules_read_entry(entry->value, &rules);
    for (size_t i = 0; i < rules.count; i++) {
        if (slice_equal(rules.at[i].pattern, pattern))
            has_it = true;
        else
            buffer_printf(rest, "%s\n", rules.at[i].text.data);
    }
    rules_free(&rules);
    return has_it;
}

static void answer_unprotected(void *context)
{
    struct unprotecting unprotecting = *(struct unprotecting *)context;
    struct request *request = unprotecting.request;
    free(context);
    if (unprotecting.has_removed)
        log_info("user %.*s ended the protection of '%.*s'", SLICE_SHOWN(verb_user(request)),
                 SLICE_SHOWN(pattern_of(request)));
    resp_integer(&request->reply, unprotecting.has_removed);
    request_finish(request);
}

/* One entry at a time, and only if it is as it was read. A running proxy would put its own straight back. */
static void remove_next(void *context, const char *error, size_t applied)
{
    struct unprotecting *unprotecting = context;
    struct slice pattern = pattern_of(unprotecting->request);
    unprotecting->has_removed |= applied > 0;
    if (has_failed(unprotecting->request, error)) {
        free(unprotecting);
        return;
    }
    for (const struct shared_entry *at = shared_first(RULES_SECTION); at; at = shared_next(at)) {
        struct rules_entry entry = rules_entry_of(at);
        struct buffer rest = {0};
        bool changes = (entry.kind == ENTRY_PROTECT || entry.kind == ENTRY_NEVER) &&
                       !rules_entry_is_running(&entry) && write_without(at, pattern, &rest);
        struct shared_change change = {RULES_SECTION,
                                       at->name,
                                       buffer_slice(&rest),
                                       .removes = buffer_size(&rest) == 0,
                                       .condition = SHARED_IF_EXPECTED,
                                       .expected = at->value};
        if (changes)
            shared_write(&change, 1, remove_next, unprotecting);
        buffer_free(&rest);
        if (changes)
            return;
    }
    unprotecting->has_removed |= settings_drop_protection(pattern);
    publish_when_settled(answer_unprotected, unprotecting);
}

static void find_running(void *context, const char *error, size_t applied)
{
    if (error)
        remove_next(context, error, applied);
    else
        rules_find_running(remove_next, context);
}

void lcn_unprotect(struct request *request)
{
    struct unprotecting *unprotecting = alloc_zeroed(sizeof *unprotecting);
    unprotecting->request = request;
    shared_refresh(find_running, unprotecting);
}

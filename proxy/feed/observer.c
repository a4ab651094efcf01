#include "feed/observer.h"

#include "base/health.h"
#include "base/log.h"
#include "feed/observer_lock.h"
#include "feed/registry.h"
#include "feed/stats.h"
#include "settings/settings.h"
#include "upstream/connection.h"
#include "upstream/facts.h"

#include <event2/util.h>
#include <stdlib.h>
#include <uthash.h>
#include <utlist.h>

enum {
    TERM_MS = 2000,
    RENEWAL_US = 400 * MILLISECOND_US,
    RETRY_US = 20 * MILLISECOND_US,
    /* A drain waits this long for a first observer, or for one to take over. */
    DRAIN_PATIENCE_US = 3 * SECOND_US,
    REST_AFTER_REFUSAL_US = 5 * SECOND_US,
};

/* Like nodes, observers are never freed. */
struct observer {
    struct node *master;
    struct connection *connection; /* while this proxy holds the lock */
    bool is_tracking;              /* Redis has answered on that connection */
    bool is_asking;                /* for the lock */
    int64_t elsewhere_until_us;    /* another proxy was last seen to hold the lock, and may until then */
    int64_t rests_until_us;
    struct observer *next;
};

/* A command on the tracking connection. Redis names earlier changes before it answers. */
struct marker {
    struct exchange exchange;
    struct observer *observer;
    int64_t deadline_us;
    observed_done done;
    void *context;
};

static struct observer *observers;
static struct timer *timer;
static struct buffer tracking; /* the command for the prefixes in force; empty if there are none */
static uint32_t name;          /* of this proxy */
static bool is_stopping;
static struct health_source health = {.job = HEALTH_SWEEPING};

static struct observer *observer_of(struct node *master)
{
    struct observer *observer;
    LL_SEARCH_SCALAR(observers, observer, master, master);
    if (!observer) {
        observer = alloc_zeroed(sizeof *observer);
        observer->master = master;
        LL_PREPEND(observers, observer);
    }
    return observer;
}

static void note_gap(const struct observer *observer, const char *why)
{
    changes_stats.observe_gaps++;
    log_warning("a gap in observing %s, in which changed keys got no stamp: %s", observer->master->name, why);
}

/* Proxies that observe other prefixes use other locks. */
static void send_lock(struct observer *observer, int64_t term_ms, bool may_make, control_done done)
{
    static struct script script = {.source =
#include "feed/observer_lock.lua.h"
    };
    unsigned prefixes;
    HASH_VALUE(tracking.block, buffer_size(&tracking), prefixes);
    char *lock = alloc_printf("%x:%s", prefixes, topology_is_cluster() ? observer->master->name : "");
    struct control_call call = {.script = &script, .slot = registry_slot(), .follow_ask = true};
    control_call_add_own_key(&call, OWN_STAMPS);
    words_add_text(&call.words, lock);
    words_add_integer(&call.words, name);
    words_add_integer(&call.words, term_ms);
    words_add_integer(&call.words, may_make);
    control_send(&call, done, observer);
    free(lock);
}

/* The tracking connection */

/* A push reads: invalidate [key...]. After a flush it has no keys, and no stamps are left to renew. */
static bool on_push(struct connection *connection, struct slice push)
{
    struct slice parts, kind, keys;
    size_t count;
    if (!frame_open(push, &parts, &count) || !frame_next(&parts, &kind) || !frame_open(parts, &keys, &count))
        return true;
    for (struct slice key; frame_next(&keys, &key);) {
        if (!own_key_is(frame_text(key)) && !observed_add(frame_text(key))) {
            connection_close(connection, "keys change faster than they can be stamped");
            break;
        }
    }
    return true;
}

static void set_tracking(struct observer *observer, bool is_tracking)
{
    if (is_tracking && !observer->is_tracking) {
        log_info("observing %s", observer->master->name);
        health_report(&health, NULL);
    }
    changes_stats.observed_masters += is_tracking - observer->is_tracking;
    observer->is_tracking = is_tracking;
}

static void on_closed(struct connection *connection, const struct connection_failure *failure)
{
    struct observer *observer = connection->owner;
    if (observer->is_tracking) {
        note_gap(observer, failure->reason);
        timer_start(timer, RETRY_US);
    }
    set_tracking(observer, false);
    observer->connection = NULL;
    if (failure->refusal.size > 0) {
        char *problem = alloc_printf("observe needs +client|tracking, and Redis says: %s", failure->reason);
        health_report(&health, problem);
        free(problem);
        observer->rests_until_us = loop_now_us() + REST_AFTER_REFUSAL_US;
        send_lock(observer, 0, false, NULL);
    }
}

static void end_marker(struct marker *marker, const char *error)
{
    if (marker->done && error)
        marker->done(marker->context, error);
    else if (marker->done)
        observed_flush(marker->done, marker->context);
    free(marker);
}

static void on_marker(struct exchange *exchange, struct slice reply)
{
    (void)reply;
    struct marker *marker = CONTAINER_OF(exchange, struct marker, exchange);
    set_tracking(marker->observer, true);
    end_marker(marker, NULL);
}

static void on_marker_lost(struct exchange *exchange, const struct connection_failure *failure)
{
    char *error = alloc_printf("ERR keys are not being observed (%s)", failure->reason);
    end_marker(CONTAINER_OF(exchange, struct marker, exchange), error);
    free(error);
}

static void send_marker(struct marker *marker)
{
    static const struct exchange_handlers handlers = {.replied = on_marker, .failed = on_marker_lost};
    marker->exchange.handlers = &handlers;
    connection_send(marker->observer->connection, &marker->exchange, SLICE("*1\r\n$5\r\nHELLO\r\n"));
}

/* Opens the connection if need be, and has it show that it is alive. */
static void keep_tracking(struct observer *observer)
{
    static const struct connection_handlers handlers = {.closed = on_closed, .pushed = on_push};
    if (!observer->connection) {
        struct buffer greeting = {0};
        control_encode_auth(settings->upstream.user, settings->upstream.password, &greeting);
        buffer_append(&greeting, SLICE("*2\r\n$5\r\nHELLO\r\n$1\r\n3\r\n"));
        buffer_append(&greeting, buffer_slice(&tracking));
        observer->connection = connection_open(observer->master, &greeting, &handlers, observer);
    }
    if (!observer->connection->first) {
        struct marker *marker = alloc_zeroed(sizeof *marker);
        marker->observer = observer;
        send_marker(marker);
    }
}

/* Closes the connection without calling that a gap. */
static void stop_tracking(struct observer *observer, const char *why)
{
    set_tracking(observer, false);
    if (observer->connection)
        connection_close(observer->connection, why);
}

/* Taking turns */

/* While the lock cannot be asked for, whoever observes goes on: two observers do no harm. */
static void on_lock(void *context, const redisReply *reply)
{
    struct observer *observer = context;
    observer->is_asking = false;
    int64_t lock = value_is_error(reply) ? OBSERVER_LOCK_ABSENT : value_integer(reply);
    if (lock == OBSERVER_LOCK_ABSENT || is_stopping || buffer_size(&tracking) == 0)
        return;
    if (lock == OBSERVER_LOCK_ELSEWHERE) {
        observer->elsewhere_until_us = loop_now_us() + (int64_t)TERM_MS * MILLISECOND_US;
        stop_tracking(observer, "another proxy observes");
        health_report(&health, NULL);
        return;
    }
    if (lock == OBSERVER_LOCK_TAKEN_OVER || observer->elsewhere_until_us)
        note_gap(observer, "the proxy that observed it has stopped, and this one takes over");
    observer->elsewhere_until_us = 0;
    keep_tracking(observer);
}

static bool is_master(const struct node *node)
{
    for (size_t i = 0; i < topology_master_count(); i++)
        if (topology_master(i) == node)
            return true;
    return false;
}

static void take_turns(void *context)
{
    (void)context;
    if (is_stopping || buffer_size(&tracking) == 0 || !facts.known)
        return;
    timer_start(timer, RENEWAL_US);
    for (size_t i = 0; i < topology_master_count(); i++) {
        struct observer *observer = observer_of(topology_master(i));
        if (observer->is_asking || loop_now_us() < observer->rests_until_us)
            continue;
        observer->is_asking = true;
        /* After a flush, the proxy that held the lock has the first right to make it again. */
        send_lock(observer, TERM_MS, loop_now_us() >= observer->elsewhere_until_us, on_lock);
    }
    for (struct observer *observer = observers; observer; observer = observer->next)
        if (observer->connection && !is_master(observer->master))
            connection_close(observer->connection, "it is no longer a master");
}

static void give_up_all(const char *why, bool is_gap)
{
    for (struct observer *observer = observers; observer; observer = observer->next) {
        if (observer->is_tracking && is_gap)
            note_gap(observer, why);
        if (observer->connection)
            send_lock(observer, 0, false, NULL);
        stop_tracking(observer, why);
        observer->elsewhere_until_us = observer->rests_until_us = 0;
    }
}

/* Settings */

/* Redis refuses prefixes that overlap. */
static bool is_redundant(struct args prefixes, size_t index)
{
    for (size_t i = 0; i < prefixes.count; i++)
        if (slice_starts_with(prefixes.at[index], prefixes.at[i]) &&
            (i < index || prefixes.at[i].size < prefixes.at[index].size))
            return true;
    return false;
}

static void encode_tracking(struct args prefixes, struct buffer *out)
{
    if (prefixes.count == 0)
        return;
    struct words words = WORDS("CLIENT", "TRACKING", "ON", "BCAST");
    for (size_t i = 0; i < prefixes.count; i++) {
        if (!is_redundant(prefixes, i)) {
            words_add_text(&words, "PREFIX");
            words_add(&words, prefixes.at[i]);
        }
    }
    words_finish(&words, out);
}

static void apply_settings(void)
{
    struct buffer wanted = {0};
    encode_tracking(settings->observe, &wanted);
    if (!slice_equal(buffer_slice(&wanted), buffer_slice(&tracking))) {
        give_up_all("the observed prefixes have changed", settings->observe.count > 0);
        health_report(&health, NULL);
        buffer_free(&tracking);
        buffer_move(&tracking, &wanted);
        timer_start(timer, 0);
    }
    buffer_free(&wanted);
}

static void on_health_check(void)
{
    if (!timer_is_running(timer))
        take_turns(NULL);
}

void observer_start(void)
{
    evutil_secure_rng_get_bytes(&name, sizeof name);
    timer = timer_new(take_turns, NULL);
    facts_on_check(on_health_check);
    settings_on_change(apply_settings);
    apply_settings();
}

void observer_stop(void)
{
    is_stopping = true;
    give_up_all("the proxy is stopping", false);
}

/* Draining */

static void drain(void *context)
{
    struct marker *marker = context;
    const struct observer *observer = marker->observer;
    if (observer->connection) {
        send_marker(marker);
    } else if (buffer_size(&tracking) == 0 || loop_now_us() < observer->elsewhere_until_us) {
        end_marker(marker, NULL);
    } else if (is_stopping || loop_now_us() > marker->deadline_us ||
               loop_now_us() < observer->rests_until_us) {
        char *error = alloc_printf("ERR observe is set, but no proxy observes %s (%s)",
                                   observer->master->name, health.problem ? health.problem : "see the log");
        end_marker(marker, error);
        free(error);
    } else {
        loop_after(RETRY_US, drain, marker);
    }
}

void observer_drain(struct node *master, observed_done done, void *context)
{
    struct marker *marker = alloc_zeroed(sizeof *marker);
    *marker = (struct marker){.observer = observer_of(master),
                              .deadline_us = loop_now_us() + DRAIN_PATIENCE_US,
                              .done = done,
                              .context = context};
    drain(marker);
}

/* observer.c: learning of changes that the proxy cannot see in a command, for the prefixes in `observe`.
 *
 * Of the proxies that have the same prefixes, the one that holds their lease keeps a connection to each
 * master with CLIENT TRACKING in broadcast mode, on which Redis names every changed key. The keys are queued
 * and taken in rounds: find the databases that each is in, stamp it there, and record it in the feed. A key
 * that fails is queued again. Redis keeps nothing for a connection that is down, so each break is a gap,
 * which is counted and logged. Between gaps the shared state says since when the prefixes have been observed.
 */
#include "feed/streams.h"

#include "base/gather.h"
#include "base/health.h"
#include "base/identity.h"
#include "base/log.h"
#include "coord/lease.h"
#include "pass/batch.h"
#include "settings/settings.h"
#include "stamp/stamp.h"
#include "upstream/connection.h"

#include <stdio.h>
#include <stdlib.h>
#include <uthash.h>
#include <utlist.h>

/* An entry has the name of a lease. Its value is a RESP array: the holder, the time, and the prefixes. */
#define OBSERVED "observed"

enum {
    FULL_ROUND = 10 * BATCH_STEP_SIZE, /* keys */
    FULL_QUEUE = 64 << 20,             /* bytes */
    GATHER_US = 5 * MILLISECOND_US,    /* so that a trickle of changes does not cost three scripts each */
    PAUSE_AFTER_FAILURE_US = 200 * MILLISECOND_US,

    RETRY_US = 20 * MILLISECOND_US,
    SHOW_ALIVE_EVERY_US = 2 * SECOND_US,
    /* A drain waits this long for a first observer, or for one to take over. */
    DRAIN_PATIENCE_US = 3 * SECOND_US,
    REST_AFTER_REFUSAL_US = 5 * SECOND_US,
};

struct key {
    uint64_t sequence;
    int slot;
    bool is_found;
    UT_hash_handle hh;
    size_t size;
    char name[];
};

/* The keys of a round that one script looks for. */
struct lookup {
    struct node *node;
    struct key *keys[BATCH_STEP_SIZE];
    size_t count;
    struct lookup *next;
};

struct find {
    struct stamp_ticket ticket;
    struct key *key;
    int db;
};

struct waiter {
    uint64_t sequence; /* of the last key that it waits for */
    feed_done done;
    void *context;
    struct waiter *next;
};

/* One master's. */
struct observer {
    struct connection *connection;
    bool is_tracking; /* Redis has answered on that connection */
    int64_t asked_us;
};

/* A command on the tracking connection. Redis names earlier changes before it answers. */
struct marker {
    struct exchange exchange;
    struct node *master;
    int64_t deadline_us;
    feed_done done;
    void *context;
};

static struct key *queue; /* a set, in order of arrival */
static size_t queue_bytes;
static uint64_t last_sequence;
static struct lookup *lookups;
static struct gather round_gather;
static char *round_error;
static bool is_scheduled;
static struct waiter *waiters;

static struct buffer tracking; /* the command for the prefixes in force; empty if there are none */
static char lease_name[32];
static struct lease lease = {.name = lease_name};
static int64_t last_began_ms; /* when the last of the masters began to be tracked */
static bool was_elsewhere, is_published, is_stopping;
static int64_t rests_until_us;
static struct health_source health = {.job = HEALTH_SWEEPING};

/* Stamping and recording the keys of a round */

static struct slice name_of(const struct key *key)
{
    return (struct slice){key->name, key->size};
}

static void arrive(void *context, const char *error)
{
    (void)context;
    if (error && !round_error)
        round_error = alloc_copy(error, strlen(error));
    gather_arrive(&round_gather);
}

static void record(const struct key *key, int db)
{
    if (feed_ignores(db))
        return;
    struct buffer name = {0};
    resp_bulk(&name, name_of(key));
    gather_expect(&round_gather);
    feed_record(db, key->slot, buffer_slice(&name), arrive, NULL);
    buffer_free(&name);
}

static void on_stamped(struct stamp_ticket *ticket, const char *error)
{
    struct find *find = CONTAINER_OF(ticket, struct find, ticket);
    if (!error)
        record(find->key, find->db);
    arrive(NULL, error);
    stamp_release(ticket);
    free(find);
}

static void on_located(void *context, const redisReply *reply)
{
    struct lookup *lookup = context;
    for (size_t i = 0; i < value_count(reply); i += 2) {
        struct find *find = alloc_zeroed(sizeof *find);
        find->db = (int)value_integer(value_at(reply, i));
        find->key = lookup->keys[value_integer(value_at(reply, i + 1))];
        find->key->is_found = true;
        struct slice name = name_of(find->key);
        gather_expect(&round_gather);
        stamp_ahead(&find->ticket, find->db, find->key->slot, (struct args){&name, 1}, on_stamped);
    }
    /* A key that is gone and had no stamp may have been in any database. */
    for (size_t i = 0; i < lookup->count && !value_is_error(reply); i++)
        for (size_t feed = 0; feed < registry.feed_count && !lookup->keys[i]->is_found; feed++)
            record(lookup->keys[i], registry.feeds[feed].db);
    arrive(NULL, value_is_error(reply) ? reply->str : NULL);
}

static void send_lookup(struct lookup *lookup)
{
    static struct script script = {.source =
#include "feed/locate.lua.h"
    };
    struct control_call call = {.script = &script, .node = lookup->node, .probe = true};
    for (size_t i = 0; i < lookup->count; i++) {
        words_add_text(&call.words, own_key(OWN_STAMPS, lookup->keys[i]->slot).text);
        words_add(&call.words, name_of(lookup->keys[i]));
    }
    gather_expect(&round_gather);
    control_send(&call, on_located, lookup);
}

static void add_to_lookup(struct key *key)
{
    struct node *node = topology_node(key->slot);
    struct lookup *lookup = lookups;
    while (lookup && (lookup->node != node || lookup->count == BATCH_STEP_SIZE))
        lookup = lookup->next;
    if (!lookup) {
        lookup = alloc_zeroed(sizeof *lookup);
        lookup->node = node;
        LL_PREPEND(lookups, lookup);
    }
    lookup->keys[lookup->count++] = key;
}

/* Rounds */

static void enqueue(struct slice name)
{
    struct key *key;
    HASH_FIND(hh, queue, name.data, name.size, key);
    if (key)
        return;
    key = alloc_zeroed(sizeof *key + name.size);
    *key = (struct key){.sequence = ++last_sequence, .slot = topology_slot(name), .size = name.size};
    memcpy(key->name, name.data, name.size);
    HASH_ADD_KEYPTR(hh, queue, key->name, key->size, key);
    queue_bytes += sizeof *key + name.size;
}

static void start_round(void *context);

static void schedule(int64_t delay_us)
{
    if (is_scheduled || !queue || gather_is_waiting(&round_gather))
        return;
    is_scheduled = true;
    loop_after(delay_us, start_round, NULL);
}

static void end_round(struct gather *gather)
{
    (void)gather;
    char *error = round_error;
    round_error = NULL;
    if (error)
        log_warning("observed keys could not be stamped, and will be tried again: %s", error);
    while (lookups) {
        struct lookup *lookup = lookups;
        lookups = lookup->next;
        for (size_t i = 0; i < lookup->count; i++) {
            if (error)
                enqueue(name_of(lookup->keys[i]));
            free(lookup->keys[i]);
        }
        free(lookup);
    }
    schedule(error ? PAUSE_AFTER_FAILURE_US : waiters || HASH_COUNT(queue) >= FULL_ROUND ? 0 : GATHER_US);
    struct waiter *ready = NULL, *waiter, *next;
    LL_FOREACH_SAFE (waiters, waiter, next) {
        if (error || !queue || queue->sequence > waiter->sequence) {
            LL_DELETE(waiters, waiter);
            LL_APPEND(ready, waiter);
        }
    }
    LL_FOREACH_SAFE (ready, waiter, next) {
        waiter->done(waiter->context, error);
        free(waiter);
    }
    free(error);
}

static void start_round(void *context)
{
    (void)context;
    is_scheduled = false;
    for (int count = 0; queue && count < FULL_ROUND; count++) {
        struct key *key = queue;
        HASH_DEL(queue, key);
        queue_bytes -= sizeof *key + key->size;
        add_to_lookup(key);
    }
    gather_begin(&round_gather, end_round);
    for (struct lookup *lookup = lookups; lookup; lookup = lookup->next)
        send_lookup(lookup);
    gather_end(&round_gather);
}

/* False if the queue is full. */
static bool add_to_queue(struct slice key)
{
    if (queue_bytes > FULL_QUEUE)
        return false;
    feed_stats.observed_keys++;
    enqueue(key);
    schedule(GATHER_US);
    return true;
}

/* Calls back when the keys queued so far are stamped, or a round fails. */
static void flush_queue(feed_done done, void *context)
{
    if (!queue && !gather_is_waiting(&round_gather)) {
        done(context, NULL);
        return;
    }
    struct waiter *waiter = alloc_zeroed(sizeof *waiter);
    *waiter = (struct waiter){.sequence = last_sequence, .done = done, .context = context};
    LL_APPEND(waiters, waiter);
}

/* What other proxies are told */

static bool is_in_force(const struct shared_entry *entry, const redisReply *fields)
{
    return slice_equal(lease_holder(&(struct lease){.name = entry->name.data}),
                       value_bytes(value_at(fields, 0)));
}

int64_t feed_observed_since_ms(struct slice key)
{
    int64_t earliest_ms = 0;
    for (const struct shared_entry *entry = shared_first(OBSERVED); entry; entry = shared_next(entry)) {
        redisReply *fields = value_decode(entry->value);
        int64_t since_ms = is_in_force(entry, fields) ? value_integer(value_at(fields, 1)) : 0;
        for (size_t i = 2; i < value_count(fields) && since_ms > 0; i++)
            if (slice_starts_with(key, value_bytes(value_at(fields, i))) &&
                (!earliest_ms || since_ms < earliest_ms))
                earliest_ms = since_ms;
        value_free(fields);
    }
    return earliest_ms;
}

static void on_published(void *context, const char *error, size_t applied)
{
    (void)context, (void)applied;
    is_published &= !error;
}

static void publish(void)
{
    struct words words = {0};
    struct buffer value = {0};
    words_add(&words, identity_own()->id);
    words_add_integer(&words, last_began_ms);
    for (size_t i = 0; i < settings->observe.count; i++)
        words_add(&words, settings->observe.at[i]);
    words_finish(&words, &value);
    is_published = true;
    shared_write(&(struct shared_change){OBSERVED, slice_of(lease_name), .value = buffer_slice(&value)}, 1,
                 on_published, NULL);
    buffer_free(&value);
}

static void withdraw(void)
{
    if (is_published)
        shared_write(&(struct shared_change){OBSERVED, slice_of(lease_name), .removes = true}, 1, NULL, NULL);
    is_published = false;
}

/* The tracking connection */

static struct observer *observer_of(struct node *master)
{
    static const struct node_state_kind kind = {sizeof(struct observer), NULL};
    return node_state(master, &kind);
}

static void note_gap(const char *where, const char *why)
{
    feed_stats.observe_gaps++;
    log_warning("a gap in observing %s, in which changed keys got no stamp: %s", where, why);
    withdraw();
}

/* A push reads: invalidate [key...]. After a flush it has no keys, and no stamps are left to renew. */
static bool on_push(struct connection *connection, struct slice push)
{
    struct slice parts, kind, keys;
    size_t count;
    if (!frame_open(push, &parts, &count) || !frame_next(&parts, &kind) || !frame_open(parts, &keys, &count))
        return true;
    for (struct slice key; frame_next(&keys, &key);) {
        if (!own_key_is(frame_text(key)) && !add_to_queue(frame_text(key))) {
            connection_close(connection, "keys change faster than they can be stamped");
            break;
        }
    }
    return true;
}

static void set_tracking(struct node *master, bool is_tracking)
{
    struct observer *observer = observer_of(master);
    if (is_tracking && !observer->is_tracking) {
        log_info("observing %s", master->name);
        last_began_ms = shared_now_ms();
        health_report(&health, NULL);
    }
    feed_stats.observed_masters += is_tracking - observer->is_tracking;
    observer->is_tracking = is_tracking;
}

static void on_closed(struct connection *connection, const struct connection_failure *failure)
{
    struct observer *observer = observer_of(connection->node);
    if (observer->is_tracking)
        note_gap(connection->node->name, failure->reason);
    set_tracking(connection->node, false);
    observer->connection = NULL;
    if (failure->refusal.size > 0) {
        char *problem = alloc_printf("observe needs +client|tracking, and Redis says: %s", failure->reason);
        health_report(&health, problem);
        free(problem);
        rests_until_us = loop_now_us() + REST_AFTER_REFUSAL_US;
        lease_give_up(&lease);
    }
}

static void end_marker(struct marker *marker, const char *error)
{
    if (marker->done && error)
        marker->done(marker->context, error);
    else if (marker->done)
        flush_queue(marker->done, marker->context);
    free(marker);
}

static void on_marker(struct exchange *exchange, struct slice reply)
{
    (void)reply;
    struct marker *marker = CONTAINER_OF(exchange, struct marker, exchange);
    set_tracking(marker->master, true);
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
    observer_of(marker->master)->asked_us = loop_now_us();
    control_send_words(observer_of(marker->master)->connection, &marker->exchange, WORDS("HELLO"));
}

/* Opens the connection if need be, and has it show that it is alive. */
static void keep_tracking(struct node *master)
{
    static const struct connection_handlers handlers = {.closed = on_closed, .pushed = on_push};
    struct observer *observer = observer_of(master);
    if (!observer->connection) {
        struct buffer greeting = {0};
        control_encode_greeting(3, &greeting);
        buffer_append(&greeting, buffer_slice(&tracking));
        observer->connection = connection_open(master, &greeting, &handlers, NULL);
    } else if (observer->connection->first || loop_now_us() - observer->asked_us < SHOW_ALIVE_EVERY_US) {
        return;
    }
    struct marker *marker = alloc_zeroed(sizeof *marker);
    marker->master = master;
    send_marker(marker);
}

/* Closes the connections without calling that a gap. */
static void stop_tracking(const char *why)
{
    for (struct node *node = node_first(); node; node = node->next) {
        set_tracking(node, false);
        if (observer_of(node)->connection)
            connection_close(observer_of(node)->connection, why);
    }
}

/* Taking turns */

static bool is_elsewhere(void)
{
    struct slice holder = lease_holder(&lease);
    bool is_anothers = holder.size > 0 && !slice_equal(holder, identity_own()->id);
    was_elsewhere |= is_anothers;
    return is_anothers;
}

static void track_all_masters(void)
{
    for (struct node *node = node_first(); node && topology_is_cluster(); node = node->next)
        if (observer_of(node)->connection && !topology_is_master(node))
            connection_close(observer_of(node)->connection, "it is no longer a master");
    for (size_t i = 0; i < topology_master_count(); i++)
        keep_tracking(topology_master(i));
    if (feed_stats.observed_masters < topology_master_count())
        withdraw();
    else if (!is_published)
        publish();
}

/* While the lease cannot be asked for, whoever observes goes on: two observers do no harm. */
void observer_tend(void)
{
    if (is_stopping || buffer_size(&tracking) == 0 || loop_now_us() < rests_until_us)
        return;
    lease_want(&lease);
    if (is_elsewhere()) {
        is_published = false;
        stop_tracking("another proxy observes");
        health_report(&health, NULL);
    } else if (lease_is_held(&lease)) {
        if (was_elsewhere)
            note_gap("the keys", "the proxy that observed them has stopped, and this one takes over");
        was_elsewhere = false;
        track_all_masters();
    }
}

static void on_lease_changed(struct lease *changed, const char *error)
{
    (void)changed;
    if (!error)
        observer_tend();
}

static void give_up(const char *why)
{
    withdraw();
    lease_give_up(&lease);
    stop_tracking(why);
    was_elsewhere = false;
    rests_until_us = 0;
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
        if (feed_stats.observed_masters > 0 && settings->observe.count > 0)
            note_gap("the keys", "the observed prefixes have changed");
        give_up("the observed prefixes have changed");
        health_report(&health, NULL);
        buffer_free(&tracking);
        buffer_move(&tracking, &wanted);
        unsigned hash;
        HASH_VALUE(buffer_slice(&tracking).data, buffer_size(&tracking), hash);
        (void)snprintf(lease_name, sizeof lease_name, "observe-%x", hash);
    }
    buffer_free(&wanted);
}

void observer_start(void)
{
    lease.changed = on_lease_changed;
    shared_on_change(OBSERVED, observer_tend);
    settings_on_change(apply_settings);
    apply_settings();
}

void observer_stop(void)
{
    is_stopping = true;
    give_up("the proxy is stopping");
}

/* Draining */

static void drain(void *context)
{
    struct marker *marker = context;
    if (observer_of(marker->master)->connection) {
        send_marker(marker);
    } else if (buffer_size(&tracking) == 0 || is_elsewhere()) {
        end_marker(marker, NULL);
    } else if (is_stopping || loop_now_us() > marker->deadline_us || loop_now_us() < rests_until_us) {
        char *error = alloc_printf("ERR observe is set, but no proxy observes %s (%s)", marker->master->name,
                                   health.problem ? health.problem : "see the log");
        end_marker(marker, error);
        free(error);
    } else {
        loop_after(RETRY_US, drain, marker);
    }
}

void observer_drain(struct node *master, feed_done done, void *context)
{
    struct marker *marker = alloc_zeroed(sizeof *marker);
    *marker = (struct marker){
        .master = master, .deadline_us = loop_now_us() + DRAIN_PATIENCE_US, .done = done, .context = context};
    drain(marker);
}

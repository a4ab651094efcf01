/* registry.c: whether the change feed is on, and in which streams it is kept.
 *
 * Every proxy must record changes once any proxy has the feed on, so both facts are in the shared state:
 *
 *     feedterms:RETENTION MEMORY   some proxy has the feed on with these settings. The entry lapses unless
 * one of them renews it, and the feeds are removed with the last such entry feeds:DB "BIRTH NONCE SLOT...":
 * one stream, or in a Cluster at least one a master
 *
 * A proxy leaves a write unrecorded only on the word of a copy that is at most REGISTRY_TRUSTED_US old, so it
 * reads the state while writes flow, and not at rest. In turn no cursor is given out for a feed younger than
 * that, so by then all proxies are feeding it. A proxy that cannot read the state goes on with its copy, and
 * restarts any feed that it finds it has missed.
 *
 * Proxies put the shared state back when Redis loses it, but one that started meanwhile has seen no feed. So
 * a feed names the BIRTH of the hash that it was made in, and starts anew in any other. */
#include "feed/streams.h"

#include "base/log.h"
#include "settings/settings.h"

#include <event2/util.h>
#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <utlist.h>

#define TERMS "feedterms"
#define FEEDS "feeds"
/* Where version 0.2 kept the registry, as JSON: a field of the stamps hash of database 0, in the last slot.
 */
#define OLD_FIELD OWN_PREFIX "feed"

enum {
    OUTLAST_MS = 60000, /* terms last this long without their proxies, so that those can be restarted */
    RENEW_EVERY_MS = 20000,
    WITHDRAWN_MS = 1500, /* time for another proxy with the same terms to say so */
    PAUSE_AFTER_PROBLEM_US = 250 * MILLISECOND_US,
};

struct refresh {
    int64_t asked_us;
    feed_done done;
    void *context;
    struct refresh *prev, *next;
};

struct registry registry;

static void (*on_change)(const struct registry *former);
static int64_t birth;             /* of the shared hash that the copy came from */
static struct refresh *refreshes; /* unanswered, oldest first */
static bool last_refresh_failed;
static int64_t missed_at_us; /* when a change last went unrecorded on the word of a copy that was too old */
static int writes_in_flight;
static char own_terms[48]; /* as last published; empty if this proxy does not have the feed on */
static char *problem;
static int64_t problem_at_us;

static struct {
    bool is_known, is_reading;
    int64_t read_again_at_us; /* 0 once there is none */
} old_registry;

const struct feed *registry_find(const struct registry *in, int db)
{
    for (size_t i = 0; i < in->feed_count; i++)
        if (in->feeds[i].db == db)
            return &in->feeds[i];
    return NULL;
}

bool registry_stream_on(const struct feed *feed, const struct node *node, int *slot)
{
    for (size_t i = 0; i < feed->stream_count; i++) {
        if (topology_node(feed->slots[i]) == node && !topology_slot_is_migrating(feed->slots[i])) {
            *slot = feed->slots[i];
            return true;
        }
    }
    return false;
}

void registry_note_problem(const char *error)
{
    if (error && (!problem || strcmp(problem, error) != 0))
        log_warning("the upkeep of the change feed failed: %s", error);
    free(problem);
    problem = error ? alloc_printf("%s", error) : NULL;
    if (error)
        problem_at_us = clock_now_us();
}

const char *registry_problem(void)
{
    return problem;
}

bool registry_is_pausing(void)
{
    return problem_at_us > 0 && clock_now_us() - problem_at_us < PAUSE_AFTER_PROBLEM_US;
}

/* Takes the next number from words that spaces separate. */
static bool take_number(struct slice *words, int64_t *number)
{
    struct slice word;
    return slice_split(words, ' ', &word) && slice_to_integer(word, number);
}

static int64_t current_birth(void)
{
    struct slice position = shared_position();
    int64_t time_us;
    return take_number(&position, &time_us) ? time_us : 0;
}

/* Changing it */

static void on_written(void *context, const char *error, size_t applied)
{
    (void)context, (void)applied;
    writes_in_flight--;
    registry_note_problem(error);
    if (!error)
        registry_tend();
}

static void write_change(struct shared_change change)
{
    writes_in_flight++;
    shared_write(&change, 1, on_written, NULL);
}

/* Stores the value, or without one removes the feed, unless another proxy has changed it meanwhile. */
static void replace_feed(int db, const char *value)
{
    char *name = alloc_printf("%d", db);
    const struct shared_entry *entry = shared_find(FEEDS, slice_of(name));
    write_change((struct shared_change){FEEDS, slice_of(name), slice_of(value ? value : ""),
                                        .removes = !value,
                                        .condition = entry ? SHARED_IF_EXPECTED : SHARED_IF_ABSENT,
                                        .expected = entry ? entry->value : SLICE("")});
    free(name);
}

/* A nonce is the time in microseconds, because it is also the time of each stream's first entry. */
static void start_anew(int db)
{
    uint16_t random;
    evutil_secure_rng_get_bytes(&random, sizeof random);
    char *value =
        alloc_printf("%" PRId64 " %" PRId64, current_birth(), shared_now_ms() * 1000 - random % 1000);
    replace_feed(db, value);
    free(value);
}

void registry_open(int db)
{
    if (shared_first(TERMS) && !registry_find(&registry, db) && writes_in_flight == 0)
        start_anew(db);
}

void registry_restart(int db, int64_t nonce)
{
    const struct feed *feed = registry_find(&registry, db);
    if (feed && feed->nonce == nonce)
        start_anew(db);
}

void registry_add_stream(int db, int64_t nonce, int slot)
{
    const struct feed *feed = registry_find(&registry, db);
    if (!feed || feed->nonce != nonce || feed->is_lost)
        return;
    struct buffer value = {0};
    buffer_printf(&value, "%" PRId64 " %" PRId64 " %d", birth, nonce, slot);
    bool is_new = true;
    for (size_t i = 0; i < feed->stream_count; i++) {
        buffer_printf(&value, " %d", feed->slots[i]);
        is_new &= feed->slots[i] != slot;
    }
    buffer_append(&value, (struct slice){"", 1});
    if (is_new)
        replace_feed(db, buffer_slice(&value).data);
    buffer_free(&value);
}

static void publish_terms(const char *terms, int64_t for_ms)
{
    write_change((struct shared_change){TERMS, slice_of(terms), SLICE(""), .for_ms = for_ms});
}

/* Proxies with the same settings share an entry, so that many of them write no more than one. */
static void tend_terms(void)
{
    char wanted[sizeof own_terms] = "";
    if (settings->changes_retention_ms > 0)
        (void)snprintf(wanted, sizeof wanted, "%" PRId64 " %" PRId64, settings->changes_retention_ms,
                       settings->changes_max_memory);
    const struct shared_entry *entry = shared_find(TERMS, slice_of(wanted));
    if (wanted[0] && (!entry || entry->until_ms - shared_now_ms() < OUTLAST_MS))
        publish_terms(wanted, OUTLAST_MS + RENEW_EVERY_MS);
    if (own_terms[0] && strcmp(own_terms, wanted) != 0)
        publish_terms(own_terms, WITHDRAWN_MS);
    memcpy(own_terms, wanted, sizeof wanted);
}

static void tend_feeds(void)
{
    ARRAY_FOREACH (const struct feed, feed, registry.feeds, registry.feed_count) {
        if (!shared_first(TERMS))
            replace_feed(feed->db, NULL);
        else if (feed->is_lost)
            start_anew(feed->db);
    }
    registry_open(0);
}

/* Making the copy */

static bool is_stream_slot(int64_t slot)
{
    return topology_is_cluster() ? slot_is_valid(slot) : slot == NO_SLOT;
}

static void read_feed(const struct shared_entry *entry)
{
    struct slice name = entry->name, words = entry->value;
    int64_t db, made_in = 0, nonce = 0, slot;
    if (!take_number(&name, &db) || db < 0 || db > INT32_MAX)
        return;
    bool is_whole = take_number(&words, &made_in) && take_number(&words, &nonce);
    struct feed feed = {(int)db, nonce, .is_lost = !is_whole || made_in != birth,
                        .slots = alloc_zeroed((words.size + 1) * sizeof(int))};
    while (take_number(&words, &slot))
        if (is_stream_slot(slot))
            feed.slots[feed.stream_count++] = (int)slot;
    registry.feeds = alloc_resize(registry.feeds, (registry.feed_count + 1) * sizeof feed);
    registry.feeds[registry.feed_count++] = feed;
}

/* Where proxies differ, the longest retention and the least memory hold. */
static void read_terms(const struct registry *former)
{
    for (const struct shared_entry *entry = shared_first(TERMS); entry; entry = shared_next(entry)) {
        struct slice words = entry->name;
        int64_t retention_ms, memory;
        if (!take_number(&words, &retention_ms) || !take_number(&words, &memory))
            continue;
        registry.retention_ms = MAX(registry.retention_ms, retention_ms);
        registry.memory = registry.is_on ? MIN(registry.memory, memory) : memory;
        registry.is_on = true;
    }
    if (!registry.is_on)
        registry = (struct registry){false, former->retention_ms, former->memory, NULL, 0};
}

/* Returns whether the feed differs from what the former copy said. */
static bool carry_over(struct feed *feed, const struct feed *former)
{
    bool is_same = former && former->nonce == feed->nonce;
    if (is_same && former->stream_count > 0) {
        feed->settled_at_us = former->settled_at_us;
        feed->is_lost |= former->is_lost;
    } else {
        feed->settled_at_us = clock_now_us() + REGISTRY_TRUSTED_US;
        if (feed->stream_count > 0 && missed_at_us > 0) {
            log_warning("restarting the change feed of database %d, which began while this proxy could not "
                        "read the shared state",
                        feed->db);
            feed->is_lost = true;
        }
    }
    return !is_same || former->stream_count != feed->stream_count || former->is_lost != feed->is_lost;
}

static void make_copy(void)
{
    struct registry former = registry;
    registry = (struct registry){0};
    birth = current_birth();
    read_terms(&former);
    for (const struct shared_entry *entry = shared_first(FEEDS); entry; entry = shared_next(entry))
        read_feed(entry);
    bool has_changed = registry.feed_count != former.feed_count || registry.memory != former.memory ||
                       registry.retention_ms != former.retention_ms;
    if (old_registry.is_known && shared_current_at_us() > missed_at_us)
        missed_at_us = 0; /* a later copy has shown no such feed */
    for (size_t i = 0; i < registry.feed_count; i++)
        has_changed |= carry_over(&registry.feeds[i], registry_find(&former, registry.feeds[i].db));
    if (registry.is_on != former.is_on)
        log_info("the change feed is %s", registry.is_on ? "on" : "off");
    if (has_changed && on_change)
        on_change(&former);
    for (size_t i = 0; i < former.feed_count; i++)
        free(former.feeds[i].slots);
    free(former.feeds);
}

/* Keeping the copy fresh */

static bool is_trusted(int64_t for_us)
{
    return old_registry.is_known && loop_now_us() < shared_current_at_us() + for_us;
}

bool registry_is_usable(void)
{
    return is_trusted(REGISTRY_TRUSTED_US) || last_refresh_failed ||
           (refreshes && loop_now_us() - refreshes->asked_us >= REGISTRY_TRUSTED_US);
}

void registry_note_unrecorded(void)
{
    if (!is_trusted(REGISTRY_TRUSTED_US))
        missed_at_us = loop_now_us();
}

static void on_refreshed(void *context, const char *error, size_t applied)
{
    (void)applied;
    struct refresh *refresh = context;
    DL_DELETE(refreshes, refresh);
    last_refresh_failed = error != NULL;
    if (!error && (birth != current_birth() || !on_change))
        make_copy();
    if (refresh->done)
        refresh->done(refresh->context, error);
    free(refresh);
}

static void read_old_registry(void);

void registry_refresh(feed_done done, void *context)
{
    struct refresh *refresh = alloc_zeroed(sizeof *refresh);
    *refresh = (struct refresh){.asked_us = clock_now_us(), .done = done, .context = context};
    DL_APPEND(refreshes, refresh);
    if (old_registry.is_known)
        shared_refresh(on_refreshed, refresh);
    else
        read_old_registry();
}

void registry_keep_fresh(void)
{
    if (!is_trusted(REGISTRY_TRUSTED_US / 2) && !refreshes)
        registry_refresh(NULL, NULL);
}

/* Taking over from version 0.2
 *
 * Its streams and cursors have today's form, so its feeds are carried on under their nonces. Its registry is
 * left in place while its proxies renew it, so that they go on recording in the same streams. */

static struct control_call old_registry_call(const char *command)
{
    struct control_call call = {.slot = topology_is_cluster() ? SLOT_COUNT - 1 : NO_SLOT, .follow_ask = true};
    call.words = WORDS(command, own_key(OWN_STAMPS, call.slot).text, OLD_FIELD);
    return call;
}

/* The refreshes that were asked for before it was first read have waited for this. */
static void end_old_reading(const char *error)
{
    old_registry.is_reading = false;
    if (old_registry.is_known)
        return;
    old_registry.is_known = !error;
    struct refresh *waiting = refreshes ? refreshes->prev : NULL, *refresh, *next;
    DL_FOREACH_SAFE (refreshes, refresh, next) {
        bool is_last = refresh == waiting;
        if (error)
            on_refreshed(refresh, error, 0);
        else
            shared_refresh(on_refreshed, refresh);
        if (is_last)
            break;
    }
}

static bool is_still_renewed(json_t *root)
{
    const char *name;
    json_t *proxy;
    json_object_foreach(
        json_object_get(root, "proxies"), name,
        proxy) if (fabs((double)shared_now_ms() - json_number_value(json_object_get(proxy, "seen_ms"))) <
                   OUTLAST_MS) return true;
    return false;
}

static void on_feeds_taken_over(void *context, const char *error, size_t applied)
{
    json_t *root = context;
    (void)applied;
    old_registry.read_again_at_us = clock_now_us() + (int64_t)RENEW_EVERY_MS * MILLISECOND_US;
    if (!error && !is_still_renewed(root)) {
        struct control_call removal = old_registry_call("HDEL");
        control_send(&removal, NULL, NULL);
    }
    json_decref(root);
    end_old_reading(error);
}

static void take_over_feed(const char *db, json_t *feed)
{
    const char *nonce = json_string_value(json_object_get(feed, "nonce")), *slot;
    json_t *is_listed;
    struct buffer value = {0};
    buffer_printf(&value, "%" PRId64 " %s", current_birth(), nonce ? nonce : "");
    json_object_foreach(json_object_get(feed, "slots"), slot, is_listed) buffer_printf(&value, " %s", slot);
    struct shared_change change = {FEEDS, slice_of(db), buffer_slice(&value), .condition = SHARED_IF_ABSENT};
    write_change(change);
    buffer_free(&value);
}

/* Storing the terms has made the shared hash, whose birth the feeds must name. */
static void on_terms_taken_over(void *context, const char *error, size_t applied)
{
    json_t *root = context, *feed;
    const char *db;
    if (error) {
        on_feeds_taken_over(root, error, applied);
        return;
    }
    json_object_foreach(json_object_get(root, "databases"), db, feed) take_over_feed(db, feed);
    shared_refresh(on_feeds_taken_over, root);
}

/* Lua writes a large number with an exponent. */
static int64_t amount_of(const json_t *object, const char *name)
{
    return (int64_t)fmax(fmin(json_number_value(json_object_get(object, name)), 1e15), 0);
}

static void on_old_registry(void *context, const redisReply *reply)
{
    (void)context;
    struct slice text = value_bytes(reply);
    json_t *root = value_is_error(reply) ? NULL : json_loadb(text.data, text.size, 0, NULL);
    if (!root) {
        old_registry.read_again_at_us = 0;
        end_old_reading(value_is_error(reply) && !value_is_error_code(reply, "WRONGTYPE") ? reply->str
                                                                                          : NULL);
        return;
    }
    char *terms =
        alloc_printf("%" PRId64 " %" PRId64, amount_of(root, "retention_ms"), amount_of(root, "memory"));
    struct shared_change change = {TERMS, slice_of(terms), SLICE(""), .for_ms = OUTLAST_MS};
    shared_write(&change, 1, on_terms_taken_over, root);
    free(terms);
}

static void read_old_registry(void)
{
    if (old_registry.is_reading)
        return;
    old_registry.is_reading = true;
    struct control_call call = old_registry_call("HGET");
    call.probe = true;
    control_send(&call, on_old_registry, NULL);
}

void registry_tend(void)
{
    if (!old_registry.is_known) {
        registry_keep_fresh();
        return;
    }
    if (old_registry.read_again_at_us > 0 && clock_now_us() >= old_registry.read_again_at_us)
        read_old_registry();
    if (birth != current_birth())
        make_copy();
    if (writes_in_flight == 0 && shared_is_known() && !registry_is_pausing())
        tend_terms();
    if (writes_in_flight == 0 && shared_is_known() && !registry_is_pausing())
        tend_feeds();
}

void registry_start(void (*changed)(const struct registry *former))
{
    on_change = changed;
    shared_on_change(TERMS, make_copy);
    shared_on_change(FEEDS, make_copy);
}

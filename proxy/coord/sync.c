/* Keeping the copy of the shared state current, and writing to it. One call to Redis is in flight at a time:
 *
 *     RESTING -> SYNCING -> RESTING                     the usual case: write, and fetch what has changed
 *                SYNCING -> READING_ALL -> SYNCING      the copy is new, or far behind
 *                           READING_ALL -> PUTTING_BACK -> READING_ALL      the hash has lost entries
 */
#include "coord/sync.h"

#include "base/log.h"
#include "base/loop.h"
#include "upstream/control.h"
#include "upstream/facts.h"
#include "upstream/key_watch.h"

#include <inttypes.h>
#include <stdlib.h>
#include <utlist.h>

enum {
    CHANGES_A_CALL = 100,
    WAKE_GAP_US = 50 * MILLISECOND_US,
};

/* A write, or without changes a refresh. */
struct errand {
    struct words changes;
    shared_done done;
    void *context;
    struct errand *prev, *next;
};

/* A call that the state machine may stop waiting for. */
struct flight {
    struct node *node;
    void (*read)(const redisReply *reply);
};

static struct script sync_script = {.source =
#include "coord/sync.lua.h"
};

static struct errand *waiting, *running;
static struct flight *flight; /* NULL while resting */
static struct buffer position;
static struct {
    bool puts_back;
    struct buffer start; /* the head when its first page was read */
    bool has_begun;
} reading;
static struct key_watch watch;
static bool is_polling;
static int64_t started_us, current_at_us; /* of the running errands, and of the last that succeeded */

static void start_next(struct deferred_call *call);
static struct deferred_call starting = {.run = start_next};

static int shared_slot(void)
{
    return topology_is_cluster() ? 0 : NO_SLOT;
}

static void keep(struct buffer *kept, struct slice bytes)
{
    buffer_free(kept);
    buffer_append(kept, bytes);
}

static void finish(const char *error, size_t applied)
{
    struct errand *finished = running, *errand, *next;
    running = NULL;
    loop_defer(&starting, PHASE_WORK);
    if (!error) {
        copy_announce();
        current_at_us = started_us;
    }
    DL_FOREACH_SAFE (finished, errand, next) {
        if (errand->done)
            errand->done(errand->context, error, errand->changes.count > 0 ? applied : 0);
        words_free(&errand->changes);
        free(errand);
    }
}

/* Calls */

static void on_reply(void *context, const redisReply *reply)
{
    struct flight *answered = context;
    void (*read)(const redisReply *) = answered == flight ? answered->read : NULL;
    free(answered);
    if (!read)
        return;
    flight = NULL;
    if (value_is_error(reply)) {
        finish(reply->str, 0);
        return;
    }
    copy_set_time(value_integer(value_at(reply, SYNC_NOW_MS)));
    const redisReply *entries = value_at(reply, SYNC_ENTRIES);
    for (size_t i = 0; i < value_count(entries); i += 2)
        copy_store(value_bytes(value_at(entries, i)), value_bytes(value_at(entries, i + 1)));
    read(reply);
}

static void send_call(struct slice cursor, const struct words *changes, void (*read)(const redisReply *reply))
{
    struct control_call call = {
        .script = &sync_script, .slot = shared_slot(), .follow_ask = true, .probe = changes->count == 0};
    control_call_add_own_key(&call, OWN_SHARED);
    words_add(&call.words, buffer_slice(&position));
    words_add(&call.words, cursor);
    words_add_all(&call.words, changes);
    flight = alloc_zeroed(sizeof *flight);
    *flight = (struct flight){topology_node(call.slot), read};
    control_send(&call, on_reply, flight);
}

static void add_change(struct words *words, struct slice field, const struct shared_change *change,
                       const char *lapses)
{
    words_add(words, field);
    words_add_integer(words, change->condition);
    words_add(words, change->expected);
    words_add_text(words, lapses);
    words_add(words, change->value);
}

/* The states */

static void sync_changes(void);
static void read_all(bool puts_back);

static void add_lost_entry(struct slice field, const struct shared_entry *entry, void *words)
{
    char *lapses = alloc_printf("%" PRId64, entry->until_ms);
    add_change(words, field, &(struct shared_change){.value = entry->value, .condition = SHARED_IF_ABSENT},
               lapses);
    free(lapses);
}

static void on_put_back(const redisReply *reply);

static bool put_some_back(void)
{
    struct words changes = {0};
    bool has_any = copy_take_unseen(CHANGES_A_CALL, add_lost_entry, &changes) > 0;
    if (has_any)
        send_call(SLICE(SYNC_PUTTING_BACK), &changes, on_put_back);
    words_free(&changes);
    return has_any;
}

/* The hash may have been lost once more meanwhile, so the next reading puts back too. */
static void on_put_back(const redisReply *reply)
{
    (void)reply;
    if (!put_some_back())
        read_all(true);
}

static void on_page(const redisReply *reply)
{
    struct slice cursor = value_bytes(value_at(reply, SYNC_CURSOR));
    if (!reading.has_begun)
        keep(&reading.start, value_bytes(value_at(reply, SYNC_HEAD)));
    reading.has_begun = true;
    if (!slice_is(cursor, "0")) {
        send_call(cursor, &(struct words){0}, on_page);
    } else if (reading.puts_back && put_some_back()) {
        log_info("Redis has lost some of the proxies' shared state, which this proxy is putting back");
    } else {
        copy_drop_unseen();
        keep(&position, buffer_slice(&reading.start));
        sync_changes(); /* for what changed between the pages */
    }
}

static void read_all(bool puts_back)
{
    reading.puts_back = puts_back;
    reading.has_begun = false;
    copy_mark_unseen();
    send_call(SLICE("0"), &(struct words){0}, on_page);
}

static void on_synced(const redisReply *reply)
{
    int64_t outcome = value_integer(value_at(reply, SYNC_OUTCOME));
    if (outcome != SYNC_CURRENT) {
        read_all(outcome == SYNC_DIVERGED);
        return;
    }
    keep(&position, value_bytes(value_at(reply, SYNC_HEAD)));
    finish(NULL, (size_t)value_integer(value_at(reply, SYNC_APPLIED)));
}

static void sync_changes(void)
{
    send_call(SLICE(""), &running->changes, on_synced);
}

/* Refreshes in a row share a call. They do not join a write, which may fail where they would not. */
static void start_next(struct deferred_call *call)
{
    (void)call;
    if (running || !waiting)
        return;
    do {
        struct errand *errand = waiting;
        DL_DELETE(waiting, errand);
        DL_APPEND(running, errand);
    } while (waiting && running->changes.count == 0 && waiting->changes.count == 0);
    started_us = clock_now_us();
    if (facts.known)
        sync_changes();
    else
        finish("ERR lcnproxy cannot reach Redis (not connected yet)", 0);
}

static void add_errand(struct words changes, shared_done done, void *context)
{
    struct errand *errand = alloc_zeroed(sizeof *errand);
    *errand = (struct errand){.changes = changes, .done = done, .context = context};
    DL_APPEND(waiting, errand);
    loop_defer(&starting, PHASE_WORK);
}

void shared_refresh(shared_done done, void *context)
{
    if (done || !waiting) /* any call that has yet to start refreshes too */
        add_errand((struct words){0}, done, context);
}

void shared_write(const struct shared_change *changes, size_t count, shared_done done, void *context)
{
    struct words words = {0};
    ARRAY_FOREACH (const struct shared_change, change, changes, count) {
        struct buffer field = {0};
        buffer_printf(&field, "%s:", change->section);
        buffer_append(&field, change->name);
        char *lapses = alloc_printf("%s%" PRId64, change->for_ms > 0 ? "+" : "", change->for_ms);
        add_change(&words, buffer_slice(&field), change, change->removes ? "" : lapses);
        free(lapses);
        buffer_free(&field);
    }
    add_errand(words, done, context);
}

bool shared_is_idle(void)
{
    return !running && !waiting;
}

int64_t shared_current_at_us(void)
{
    return current_at_us;
}

struct slice shared_position(void)
{
    return buffer_slice(&position);
}

/* Following */

static void on_woken(struct key_watch *woken)
{
    (void)woken;
    if (facts.reachable)
        shared_refresh(NULL, NULL);
}

static void on_polled(void *context, const redisReply *head)
{
    (void)context;
    is_polling = false;
    if (!value_is_error(head) && (!shared_is_known() || !slice_equal(value_bytes(head), shared_position())))
        shared_refresh(NULL, NULL);
}

/* Redis does not announce SWAPDB, and a connection can die in silence. */
static void poll_head(void)
{
    struct control_call call = {.slot = shared_slot(), .follow_ask = true, .probe = true};
    call.words = WORDS("HGET", own_key(OWN_SHARED, call.slot).text, "head");
    is_polling = true;
    control_send(&call, on_polled, NULL);
}

/* To the script a lapsed entry is absent, so one that has been renewed meanwhile stays. */
static void add_removal(struct slice field, const struct shared_entry *entry, void *words)
{
    (void)entry;
    add_change(words, field, &(struct shared_change){.condition = SHARED_IF_ABSENT}, "");
}

static void remove_lapsed(void)
{
    struct words removals = {0};
    if (copy_each_lapsed(facts.is_replica ? 0 : CHANGES_A_CALL, add_removal, &removals) > 0)
        add_errand(removals, NULL, NULL);
    copy_announce();
}

void shared_tend(void)
{
    if (!watch.changed) {
        watch = (struct key_watch){OWN_SHARED, shared_slot(), WAKE_GAP_US, .changed = on_woken};
        key_watch_start(&watch);
    }
    if (flight && flight->node != topology_node(shared_slot()) && !node_is_live(flight->node)) {
        flight = NULL;
        finish("ERR lcnproxy has had no answer from the former master of the shared state", 0);
    }
    if (!is_polling)
        poll_head();
    if (shared_is_known() && shared_is_idle())
        remove_lapsed();
}

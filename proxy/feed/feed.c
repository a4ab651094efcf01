/* feed.c: getting the names of changed keys into the feed before the change is acknowledged.
 *
 * On a shared connection a trailer does it: one command that follows a batch of writes in the same pipeline,
 * and so costs no round trip. A write that has no trailer, or whose trailer failed, is recorded on the
 * control connection once its reply is in. A script that deletes keys appends their names itself
 * (append.lua). */
#include "feed/streams.h"

#include "base/log.h"
#include "resp/reply_framer.h"
#include "settings/settings.h"
#include "stamp/recording.h"
#include "stamp/stamp.h"
#include "upstream/facts.h"
#include "upstream/redirect.h"

#include <stdio.h>
#include <stdlib.h>
#include <utlist.h>

enum {
    ENTRY_SIZE = 4000,     /* about one node of a stream, the unit in which Redis frees its memory */
    FULL_GROUP = 64 << 10, /* bytes of names for one script */
    /* A trailer may be stuck behind another client's large reply, which its writes should not wait for. */
    PATIENCE_US = 50 * MILLISECOND_US,
    REFUSED_FOR_US = 10 * SECOND_US,
};

struct waiter {
    feed_done done;
    void *context;
};

/* The changes that one script records. */
struct group {
    int db;
    const struct node *node;   /* where the keys are */
    struct stream_name stream; /* that was last tried */
    bool was_redirected;
    struct buffer names;
    struct buffer waiters; /* struct waiter */
    struct group *prev, *next;
};

/* A trailer, with all that stamp/ need not know. */
struct append {
    struct trailer shared;
    enum {
        TRAILER_AWAITED,
        TRAILER_RECORDED,
        TRAILER_FAILED
    } state;
    struct stream_name stream;
    struct connection *connection;
    struct buffer command;
    struct exchange exchange;
    struct deferred_call send, check;
    struct stamp_ticket *waiting; /* the latest first */
};

/* Connections whose user may stamp but not record. A wrong entry only costs a round trip. */
static struct refusal {
    uintptr_t connection;
    int64_t until_us;
} refusals[61];

struct feed_stats feed_stats;

static struct group *gathering;
static bool awaits_registry;
static struct script record_script = {.source =
#include "feed/record.lua.h"
};

static const struct feed *feed_with_streams(int db)
{
    const struct feed *feed = registry_find(&registry, db);
    return feed && feed->stream_count > 0 ? feed : NULL;
}

bool feed_is_on(int db)
{
    return feed_with_streams(db) != NULL;
}

bool feed_ignores(int db)
{
    if (feed_with_streams(db) || !registry_is_usable())
        return false;
    registry_note_unrecorded();
    return true;
}

static struct control_call record_call(int db, int slot, struct slice names, bool despite_full_memory)
{
    struct control_call call = {.script = &record_script, .db = db, .slot = slot, .follow_ask = true};
    control_call_add_own_key(&call, OWN_STAMPS);
    control_call_add_own_key(&call, OWN_CHANGES);
    words_add_integer(&call.words, despite_full_memory);
    while (names.size > ENTRY_SIZE) {
        struct slice rest = names, name;
        while (names.size - rest.size < ENTRY_SIZE && frame_next(&rest, &name))
            continue;
        words_add(&call.words, (struct slice){names.data, names.size - rest.size});
        names = rest;
    }
    if (names.size > 0)
        words_add(&call.words, names);
    feed_stats.appends++;
    return call;
}

/* Takes the reply of record.lua, and returns whether the names were recorded. */
static bool take_reply(const struct stream_name *stream, struct slice id)
{
    if (id.size > 0)
        stream_note_entry(stream, id);
    return id.size > 0;
}

/* Outside a Cluster the script sees for itself whether there is a feed. */
void feed_add_argument(struct words *words, const struct node *node, int db)
{
    const struct feed *feed = feed_with_streams(db);
    int slot = NO_SLOT;
    if (!topology_is_cluster() || (feed && registry_stream_on(feed, node, &slot))) {
        char names[2 * sizeof(struct own_key_name)];
        (void)snprintf(names, sizeof names, "%s %s", own_key(OWN_STAMPS, slot).text,
                       own_key(OWN_CHANGES, slot).text);
        words_add_text(words, names);
    } else if (feed) {
        words_add_text(words, "wait");
    } else {
        words_add_text(words, "off");
        registry_note_unrecorded();
    }
}

/* On the control connection */

static void finish(struct group *group, const char *error)
{
    const struct waiter *waiters = (const void *)group->waiters.block;
    for (size_t i = 0; i < buffer_size(&group->waiters) / sizeof *waiters; i++)
        waiters[i].done(waiters[i].context, error);
    buffer_free(&group->names);
    buffer_free(&group->waiters);
    free(group);
}

static void send_group(struct group *group);

static void on_recorded(void *context, const redisReply *reply)
{
    struct group *group = context;
    if (redirect_is_refusal(reply) && !group->was_redirected) {
        topology_doubt();
        group->was_redirected = true;
        send_group(group);
        return;
    }
    if (value_is_error(reply)) {
        feed_stats.append_failures++;
        log_warning("changes could not be recorded in the feed: %s", reply->str);
        streams_doubt();
    } else if (!take_reply(&group->stream, value_bytes(reply))) {
        /* The stream is gone, and with it the place of every cursor. */
        registry_note_unrecorded();
        streams_doubt();
    }
    finish(group, value_is_error(reply) ? reply->str : NULL);
}

/* A stream on the node of the change is best, because a failover then loses both or neither. Any other is
 * better than one that is moving, which takes nothing while it is apart from its head. */
static int choose_stream(const struct feed *feed, const struct group *group)
{
    int slot;
    if (!group->was_redirected && registry_stream_on(feed, group->node, &slot))
        return slot;
    for (size_t i = 0; i < feed->stream_count; i++)
        if (!topology_slot_is_migrating(feed->slots[i]) &&
            !(group->was_redirected && feed->slots[i] == group->stream.slot))
            return feed->slots[i];
    return feed->slots[0];
}

static void send_group(struct group *group)
{
    const struct feed *feed = feed_with_streams(group->db);
    if (!feed) {
        registry_note_unrecorded();
        finish(group, NULL);
        return;
    }
    group->stream = (struct stream_name){feed->db, choose_stream(feed, group), feed->nonce};
    struct control_call call = record_call(group->db, group->stream.slot, buffer_slice(&group->names), true);
    call.node = group->was_redirected ? NULL : topology_node(group->stream.slot);
    control_send(&call, on_recorded, group);
}

static void send_gathered(struct deferred_call *call);
static struct deferred_call sending = {.run = send_gathered};

static void on_registry_known(void *context, const char *error)
{
    (void)context, (void)error;
    awaits_registry = false;
    loop_defer(&sending, PHASE_SEAL);
}

static void on_registry_overdue(void *context)
{
    (void)context;
    loop_defer(&sending, PHASE_SEAL);
}

static void send_gathered(struct deferred_call *call)
{
    (void)call;
    if (gathering && !registry_is_usable()) {
        if (!awaits_registry) {
            registry_refresh(on_registry_known, NULL);
            loop_after(REGISTRY_TRUSTED_US + MILLISECOND_US, on_registry_overdue, NULL);
        }
        awaits_registry = true;
        return;
    }
    struct group *groups = gathering, *group, *next;
    gathering = NULL;
    DL_FOREACH_SAFE (groups, group, next)
        send_group(group);
}

void feed_record(int db, int slot, struct slice names, feed_done done, void *context)
{
    const struct node *node = topology_node(slot);
    struct group *group = gathering;
    while (group && (group->db != db || group->node != node || buffer_size(&group->names) >= FULL_GROUP))
        group = group->next;
    if (!group) {
        group = alloc_zeroed(sizeof *group);
        *group = (struct group){.db = db, .node = node};
        DL_APPEND(gathering, group);
        loop_defer(&sending, PHASE_SEAL);
    }
    struct waiter waiter = {done, context};
    buffer_append(&group->names, names);
    buffer_append(&group->waiters, (struct slice){(const char *)&waiter, sizeof waiter});
}

/* Clients' writes */

static void record_in(struct stamp_ticket *ticket, int db, feed_done done)
{
    const struct stamp_batch_write *writes = stamp_batch_write_at(ticket->batch, ticket->first_write);
    struct slice names = {buffer_slice(&ticket->batch->keys.encoded).data + ticket->keys_at, 0};
    for (uint32_t i = 0; i < ticket->write_count; i++)
        names.size += writes[i].size;
    feed_record(db, writes->slot, names, done, ticket);
}

static void on_write_recorded(void *context, const char *error)
{
    struct stamp_ticket *ticket = context;
    ticket->recording.done(ticket, error);
}

static void on_write_recorded_at_destination(void *context, const char *error)
{
    struct stamp_ticket *ticket = context;
    if (!error && ticket->recording.has_source)
        record_in(ticket, ticket->recording.source_db, on_write_recorded);
    else
        on_write_recorded(ticket, error);
}

static void record_by_control(struct stamp_ticket *ticket)
{
    record_in(ticket, ticket->batch->kind.db, on_write_recorded_at_destination);
}

static struct refusal *refusal_of(const struct connection *connection)
{
    return &refusals[(uintptr_t)connection % COUNT_OF(refusals)];
}

/* Lets the waiting writes go on, and gives up a reference. */
static void settle(struct append *trailer, bool is_recorded)
{
    if (trailer->state != TRAILER_RECORDED)
        trailer->state = is_recorded ? TRAILER_RECORDED : TRAILER_FAILED;
    struct stamp_ticket *in_order = NULL, *ticket, *next;
    LL_FOREACH_SAFE (trailer->waiting, ticket, next)
        LL_PREPEND(in_order, ticket);
    trailer->waiting = NULL;
    LL_FOREACH_SAFE (in_order, ticket, next) {
        if (is_recorded)
            on_write_recorded(ticket, NULL);
        else
            record_by_control(ticket);
    }
    trailer_release(&trailer->shared);
}

/* Inside a script a refusal has the code ERR, and a text that differs between servers. */
static bool is_refusal(struct slice reply)
{
    return slice_starts_with(reply, SLICE("-NOPERM ")) || slice_starts_with(reply, SLICE("-ERR "));
}

static void on_reply(struct exchange *exchange, struct slice reply)
{
    struct append *trailer = CONTAINER_OF(exchange, struct append, exchange);
    if (is_refusal(reply))
        *refusal_of(trailer->connection) =
            (struct refusal){(uintptr_t)trailer->connection, loop_now_us() + REFUSED_FOR_US};
    settle(trailer, !frame_is_error(reply) && take_reply(&trailer->stream, frame_text(reply)));
}

static void on_failure(struct exchange *exchange, const struct connection_failure *failure)
{
    (void)failure;
    settle(CONTAINER_OF(exchange, struct append, exchange), false);
}

static void send_trailer(struct trailer *shared)
{
    struct append *trailer = (struct append *)shared;
    static const struct exchange_handlers handlers = {.replied = on_reply, .failed = on_failure};
    if (trailer->exchange.handlers)
        return;
    struct buffer command = trailer->command;
    trailer->exchange.handlers = &handlers;
    trailer_retain(&trailer->shared); /* until it is answered */
    if (trailer->connection->state == CONNECTION_CLOSED || trailer->connection->ending)
        settle(trailer, false);
    else
        connection_send(trailer->connection, &trailer->exchange, buffer_slice(&command));
    buffer_free(&command);
}

/* Deferred, because a large write is given to the connection only after its batch is sealed. */
static void send_deferred(struct deferred_call *call)
{
    struct append *trailer = CONTAINER_OF(call, struct append, send);
    send_trailer(&trailer->shared);
    trailer_release(&trailer->shared);
}

static void lose_patience(void *context)
{
    settle(context, false);
}

/* Mostly the trailer's reply comes in the same read as those of its writes, and no timer is needed. */
static void check_answered(struct deferred_call *call)
{
    struct append *trailer = CONTAINER_OF(call, struct append, check);
    if (trailer->waiting)
        loop_after(PATIENCE_US, lose_patience, trailer);
    else
        trailer_release(&trailer->shared);
}

/* A connection that one client has to itself may be blocked, or inside a transaction, by the end of the turn.
 */
static bool may_carry_trailer(const struct connection *connection)
{
    const struct refusal *refusal = refusal_of(connection);
    return !connection->is_dedicated &&
           (refusal->connection != (uintptr_t)connection || loop_now_us() >= refusal->until_us);
}

static struct trailer *follow_batch(const struct stamp_batch *batch, struct connection *connection)
{
    const struct feed *feed = feed_with_streams(batch->kind.db);
    int slot;
    if (!feed || !may_carry_trailer(connection) || !registry_stream_on(feed, connection->node, &slot))
        return NULL;
    struct append *trailer = alloc_zeroed(sizeof *trailer);
    *trailer = (struct append){.shared.references = 2, /* the caller's, and that of `send` */
                               .stream = {feed->db, slot, feed->nonce},
                               .connection = connection,
                               .send.run = send_deferred,
                               .check.run = check_answered};
    /* With memory full most of the writes are refused too, and their names must not take more of it. */
    struct control_call call = record_call(feed->db, slot, buffer_slice(&batch->keys.encoded), false);
    control_call_encode_evalsha(&call, &trailer->command);
    loop_defer(&trailer->send, PHASE_SEAL);
    return &trailer->shared;
}

static bool is_needed(const struct stamp_ticket *ticket)
{
    const struct append *trailer = (struct append *)ticket->recording.trailer;
    if (trailer)
        return trailer->state != TRAILER_RECORDED;
    return !feed_ignores(ticket->batch->kind.db) ||
           (ticket->recording.has_source && !feed_ignores(ticket->recording.source_db));
}

static void record_write(struct stamp_ticket *ticket)
{
    struct append *trailer = (struct append *)ticket->recording.trailer;
    if (!trailer || trailer->state != TRAILER_AWAITED) {
        record_by_control(ticket);
        return;
    }
    if (!trailer->waiting) {
        trailer_retain(&trailer->shared);
        loop_defer(&trailer->check, PHASE_WORK);
    }
    LL_PREPEND(trailer->waiting, ticket);
}

static bool is_record_script(struct slice text)
{
    script_identify(&record_script);
    return slice_starts_with(text, slice_of(record_script.sha));
}

/* The folder as a whole */

void feed_tend(void)
{
    registry_tend();
    streams_tend();
    observer_tend();
}

static void on_settings_changed(void)
{
    if (facts.reachable && !facts.is_replica)
        feed_tend();
}

static void tick(void *context)
{
    loop_after((int64_t)100 * MILLISECOND_US, tick, context);
    on_settings_changed();
}

static void on_registry_changed(const struct registry *former)
{
    streams_follow_registry(former);
    readers_wake();
}

void feed_start(void)
{
    static const struct stamp_recorder recorder = {
        .expect = registry_keep_fresh,
        .follow = follow_batch,
        .send_now = send_trailer,
        .is_needed = is_needed,
        .record = record_write,
        .note_flush = streams_doubt,
        .is_script = is_record_script,
    };
    stamp_recorder = &recorder;
    registry_start(on_registry_changed);
    readers_start();
    observer_start();
    tick(NULL);
    settings_on_change(on_settings_changed);
}

void feed_stop(void)
{
    observer_stop();
}

void feed_list_metrics(const struct metrics_report *report)
{
    GAUGE("changes_enabled", registry.is_on, "1 while any proxy has the change feed on.");
    GAUGE("changes_memory_bytes", streams_memory_bytes(),
          "About what the feed's history takes, on all masters.");
    COUNTER("changes_appends", feed_stats.appends, "Batches of changed keys sent to the feed.");
    COUNTER("changes_append_failures", feed_stats.append_failures, "Batches that could not be recorded.");
    COUNTER("changes_reported", feed_stats.reported, "Changes given to readers.");
    COUNTER("changes_stale_cursors", feed_stats.stale_cursors, "STALECURSOR replies.");
    GAUGE("changes_blocked_readers", feed_stats.blocked_readers, "Clients waiting in LCN CHANGES BLOCK.");
    GAUGE("observed_masters", feed_stats.observed_masters, "Masters that this proxy observes.");
    COUNTER("observed_keys", feed_stats.observed_keys, "Changes that this proxy learnt of by observing.");
    COUNTER("observe_gaps", feed_stats.observe_gaps,
            "Times that changes to observed keys may have been missed.");
}

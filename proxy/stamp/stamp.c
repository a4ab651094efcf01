/* stamp.c: every write through the proxy gives its keys a stamp, a rising number and Redis's time, before it
 * runs.
 *
 * Stamps are fields of one hash for each database, or for each slot of a Cluster; format.lua has the layout.
 * The writes that one loop turn sends on a connection form a batch (batch.c), and one script in front of them
 * stamps them all. Redis runs a connection in order, so no write lands before its stamp. Each write holds a
 * ticket, which says when its reply is in whether the stamp still stands or must be made again.
 *
 * memory.c keeps the stamps to Redis's spare room, and pins.c protects the keys of writes that block.
 * Clearing and packing stamps is background work, in proxy/lcn/. */
#include "stamp/stamp.h"

#include "base/text.h"
#include "stamp/pins.h"
#include "stamp/recording.h"

#include <assert.h>
#include <stdlib.h>
#include <uthash.h>
#include <utlist.h>

enum {
    FULL_CONTROL_BATCH = 1024, /* keys; about a millisecond of Redis's time */
    /* With the feed on, no reply of a batch goes out before its end. Were all clients in one, Redis would
     * then sit idle. A larger batch saves Redis nothing more. */
    FULL_INLINE_BATCH = 256,
    /* Clearing leaves a stamp without a key alone for twice this long. */
    STALE_AFTER_US = 5 * SECOND_US,
    LATE_AFTER_US = 10 * MILLISECOND_US,
};

/* A batch for the control connection, which is sent at the end of this turn. */
struct gathering {
    struct stamp_batch_kind kind;
    struct stamp_batch *batch;
    UT_hash_handle hh;
};

const struct stamp_recorder *stamp_recorder;

static struct gathering *gatherings;
static uint64_t flushes_over;
static int flushes_under_way;

static struct stamp_batch *open_batch(struct stamp_batch_kind kind)
{
    struct stamp_batch *batch = alloc_zeroed(sizeof *batch);
    batch->kind = kind;
    batch->references = 1; /* until it is answered */
    batch->opened_us = loop_now_us();
    batch->flushes_before = flushes_over;
    stamp_recorder->expect();
    return batch;
}

static void release_batch(struct stamp_batch *batch)
{
    if (--batch->references > 0)
        return;
    trailer_release(batch->trailer);
    words_free(&batch->keys);
    words_free(&batch->pins);
    buffer_free(&batch->writes);
    free(batch);
}

void stamp_release(struct stamp_ticket *ticket)
{
    if (ticket->batch)
        release_batch(ticket->batch);
    if (ticket->pins)
        pins_release(ticket->pins, ticket->verdict != TICKET_IN_DOUBT);
    trailer_release(ticket->recording.trailer);
    ticket->recording = (struct stamp_recording){0};
    ticket->batch = NULL;
    ticket->pins = NULL;
}

static void issue(struct stamp_ticket *ticket, struct stamp_batch *batch)
{
    *ticket = (struct stamp_ticket){.batch = batch,
                                    .keys_at = buffer_size(&batch->keys.encoded),
                                    .first_write = (uint32_t)stamp_batch_write_count(batch),
                                    .pins = ticket->pins,
                                    .recording = ticket->recording};
    batch->references++;
}

void stamp_also(struct stamp_ticket *ticket, int slot, struct args keys)
{
    stamp_batch_add(ticket->batch, slot, keys);
    ticket->write_count = (uint32_t)stamp_batch_write_count(ticket->batch) - ticket->first_write;
}

void stamp_note_source(struct stamp_ticket *ticket, int db)
{
    ticket->recording.has_source = true;
    ticket->recording.source_db = db;
}

/* Inline */

static struct stamp_batch *batch_of(struct placeholder *placeholder)
{
    return CONTAINER_OF(placeholder, struct stamp_batch, placeholder);
}

static void write_commands(struct placeholder *placeholder, struct buffer *out)
{
    struct stamp_batch *batch = batch_of(placeholder);
    placeholder->exchange.extra_replies = stamp_batch_encode_inline(batch, out) - 1;
    batch->trailer = stamp_recorder->follow(batch, batch->connection);
}

static void on_inline_replies(struct exchange *exchange, struct slice replies)
{
    struct stamp_batch *batch = CONTAINER_OF(exchange, struct stamp_batch, placeholder.exchange);
    stamp_batch_take_inline_replies(batch, replies);
    release_batch(batch);
}

static void on_inline_failure(struct exchange *exchange, const struct connection_failure *failure)
{
    (void)failure; /* the writes behind it fail with it */
    struct stamp_batch *batch = CONTAINER_OF(exchange, struct stamp_batch, placeholder.exchange);
    batch->state = BATCH_FAILED;
    release_batch(batch);
}

static struct stamp_batch *inline_batch(struct connection *connection, int db)
{
    static const struct exchange_handlers handlers = {.replied = on_inline_replies,
                                                      .failed = on_inline_failure};
    struct stamp_batch *batch = connection->placeholder ? batch_of(connection->placeholder) : NULL;
    if (batch && batch->kind.db == db && batch->keys.count < FULL_INLINE_BATCH)
        return batch;
    if (batch) {
        connection_seal(connection);
        if (batch->trailer)
            stamp_recorder->send_now(batch->trailer);
    }
    batch = open_batch((struct stamp_batch_kind){db, NO_SLOT, STAMP_AHEAD});
    batch->connection = connection;
    batch->node = connection->node;
    batch->placeholder = (struct placeholder){
        .exchange.handlers = &handlers, .write = write_commands, .stays_open = stamp_batch_stays_open};
    connection_reserve(connection, &batch->placeholder);
    return batch;
}

void stamp_inline(struct stamp_ticket *ticket, struct connection *connection, int db, int slot,
                  struct args keys)
{
    if (!ticket->batch)
        issue(ticket, inline_batch(connection, db));
    stamp_also(ticket, slot, keys);
}

void stamp_inline_of_block(struct stamp_ticket *ticket, struct connection *connection, int db, int slot,
                           struct args keys)
{
    stamp_inline(ticket, connection, db, slot, keys);
    ticket->pins = pins_take(ticket->pins, db, slot, keys, &ticket->batch->pins);
}

/* On the control connection */

static void on_control_reply(void *context, const redisReply *reply)
{
    struct stamp_batch *batch = context;
    stamp_batch_take_control_reply(batch, reply);
    /* They were prepended, and their callers count on the order in which they came. */
    struct stamp_ticket *in_order = NULL, *ticket, *next;
    LL_FOREACH_SAFE (batch->waiting, ticket, next)
        LL_PREPEND(in_order, ticket);
    LL_FOREACH_SAFE (in_order, ticket, next) {
        if (batch->kind.purpose != STAMP_AHEAD && batch->state == BATCH_STAMPED)
            ticket->verdict = TICKET_STANDS;
        ticket->done(ticket, value_is_error(reply) ? reply->str : NULL);
    }
    release_batch(batch);
}

static void send_batch(struct stamp_batch *batch)
{
    struct control_call call = stamp_batch_control_call(batch);
    control_send(&call, on_control_reply, batch);
}

static void send_gathered(struct deferred_call *call)
{
    (void)call;
    struct gathering *gathering = gatherings;
    HASH_CLEAR(hh, gatherings);
    for (struct gathering *next; gathering; gathering = next) {
        next = gathering->hh.next;
        send_batch(gathering->batch);
        free(gathering);
    }
}

static void join_control_batch(struct stamp_ticket *ticket, struct stamp_batch_kind kind, stamp_done done)
{
    static struct deferred_call sending = {.run = send_gathered};
    struct gathering *gathering;
    HASH_FIND(hh, gatherings, &kind, sizeof kind, gathering);
    if (!gathering) {
        gathering = alloc_zeroed(sizeof *gathering);
        *gathering = (struct gathering){.kind = kind, .batch = open_batch(kind)};
        HASH_ADD(hh, gatherings, kind, sizeof kind, gathering);
        loop_defer(&sending, PHASE_SEAL);
    } else if (gathering->batch->keys.count >= FULL_CONTROL_BATCH) {
        send_batch(gathering->batch);
        gathering->batch = open_batch(kind);
    }
    issue(ticket, gathering->batch);
    ticket->done = done;
    LL_PREPEND(gathering->batch->waiting, ticket);
}

void stamp_ahead(struct stamp_ticket *ticket, int db, int slot, struct args keys, stamp_done done)
{
    stamp_release(ticket);
    join_control_batch(ticket, (struct stamp_batch_kind){db, slot, STAMP_AHEAD}, done);
    stamp_also(ticket, slot, keys);
}

void stamp_ahead_of_block(struct stamp_ticket *ticket, int db, int slot, struct args keys, stamp_done done)
{
    stamp_ahead(ticket, db, slot, keys, done);
    ticket->pins = pins_take(NULL, db, slot, keys, &ticket->batch->pins);
}

static void on_stamped_again(struct stamp_ticket *ticket, const char *error)
{
    if (!error && stamp_recorder->is_needed(ticket))
        stamp_recorder->record(ticket);
    else
        ticket->recording.done(ticket, error);
}

void stamp_again(struct stamp_ticket *ticket, stamp_done done)
{
    ticket->recording.done = done;
    if (ticket->verdict == TICKET_STANDS) {
        stamp_recorder->record(ticket);
        return;
    }
    struct stamp_ticket old = *ticket;
    struct stamp_batch_kind kind = {old.batch->kind.db,
                                    stamp_batch_write_at(old.batch, old.first_write)->slot,
                                    old.verdict == TICKET_TO_CHECK ? STAMP_CHECK : STAMP_AGAIN};
    join_control_batch(ticket, kind, on_stamped_again);
    const char *keys = buffer_slice(&old.batch->keys.encoded).data + old.keys_at;
    for (; ticket->write_count < old.write_count; ticket->write_count++) {
        const struct stamp_batch_write *write =
            stamp_batch_write_at(old.batch, old.first_write + ticket->write_count);
        stamp_batch_add_encoded(ticket->batch, write, keys);
        keys += write->size;
    }
    release_batch(old.batch);
}

/* Afterwards */

static bool is_recent(const struct stamp_batch *batch, bool may_have_blocked)
{
    if (batch->state != BATCH_STAMPED || flushes_under_way > 0 || flushes_over != batch->flushes_before)
        return false;
    /* Redis answers an inline stamp and a command that did not block in one go. */
    if (may_have_blocked && (!batch->placeholder.write || batch->answered_us != loop_now_us()))
        return false;
    return loop_now_us() - batch->opened_us < STALE_AFTER_US;
}

/* A large value reaches Redis long after its stamp, and a flush that this proxy never saw may come between.
 */
static bool is_late(const struct stamp_batch *batch)
{
    int64_t round_trip_us = batch->placeholder.write ? 0 : batch->answered_us - batch->opened_us;
    return loop_now_us() - batch->answered_us > LATE_AFTER_US + 2 * round_trip_us;
}

bool stamp_stands(struct stamp_ticket *ticket, bool may_have_blocked)
{
    if (!ticket->batch || !is_recent(ticket->batch, may_have_blocked))
        ticket->verdict = TICKET_IN_DOUBT;
    else
        ticket->verdict = is_late(ticket->batch) ? TICKET_TO_CHECK : TICKET_STANDS;
    if (ticket->batch && !ticket->recording.trailer)
        ticket->recording.trailer = trailer_retain(ticket->batch->trailer);
    return ticket->verdict == TICKET_STANDS && !stamp_recorder->is_needed(ticket);
}

bool stamp_failed(const struct stamp_ticket *ticket)
{
    return ticket->batch && ticket->batch->state == BATCH_FAILED;
}

void stamp_note_flush_sent(void)
{
    flushes_under_way++;
}

void stamp_note_flush_over(void)
{
    flushes_under_way--;
    flushes_over++;
    pins_renew_now();
    stamp_recorder->note_flush();
}

size_t stamp_needed_commands(struct words commands[STAMP_MOST_NEEDED_COMMANDS])
{
    struct own_key_name name = own_key(OWN_STAMPS, topology_is_cluster() ? 0 : NO_SLOT);
    const char *stamps = name.text;
    struct words needed[] = {WORDS("EVAL", "", "1", stamps), WORDS("TIME"),
                             WORDS("HSET", stamps, "", ""),  WORDS("HINCRBY", stamps, "", "1"),
                             WORDS("HGET", stamps, ""),      WORDS("HDEL", stamps, ""),
                             WORDS("HLEN", stamps),          WORDS("HMGET", stamps, "")};
    static_assert(COUNT_OF(needed) <= STAMP_MOST_NEEDED_COMMANDS, "raise STAMP_MOST_NEEDED_COMMANDS");
    memcpy(commands, needed, sizeof needed);
    return COUNT_OF(needed);
}

void stamp_encode_touch(int slot, struct buffer *out)
{
    static struct script touch = {.source =
#include "stamp/touch.lua.h"
    };
    struct control_call call = {.script = &touch, .slot = slot};
    control_call_add_own_key(&call, OWN_STAMPS);
    control_call_encode_eval(&call, out);
}

bool stamp_is_monitored_command(struct slice command)
{
    if (slice_take_prefix(&command, "\"EVALSHA\" \""))
        return stamp_recorder->is_script(command);
    struct buffer source = {0};
    bool is_stamp = slice_take_prefix(&command, "\"EVAL\" ") &&
                    quoted_next(&command, &source) == QUOTED_WORD &&
                    stamp_batch_is_script(buffer_slice(&source));
    buffer_free(&source);
    return is_stamp;
}

#include "stamp/batch.h"

#include "base/glob.h"
#include "settings/settings.h"
#include "stamp/memory.h"
#include "upstream/facts.h"

#include <endian.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

enum {
    MOST_KEYS_A_CALL = 2000, /* Lua cannot unpack much more than four times this */
    LONG_RUN = 8,            /* writes to one slot, from which on one HSET for them all is cheaper */
    STAMP_OVERHEAD = 68,     /* bytes that Redis needs for a stamp beyond its key's name in a command */

    NEAR_US = 200, /* a round trip that only the same machine or rack achieves */
    NEAR_FOR_US = 10 * SECOND_US,
    /* Past this, a script's fixed cost no longer matters, and Redis should not run out of work. */
    ENOUGH_BYTES = 4096,
};

/* What runs.lua returns. A Cluster's short script returns the first two. */
enum outcome_field {
    OUTCOME_NEW_STAMPS,
    OUTCOME_LAST_NUMBER,
    OUTCOME_WRITES_STAMPED,
    OUTCOME_WITHHELD,
    OUTCOME_WAS_FULL,
};

struct outcome {
    int64_t new_stamps, writes_stamped, withheld;
    bool was_full;
    struct slice error;
};

static const char unstamp[] =
#include "stamp/unstamp.lua.h"
    ;
static const char single_keys[] =
#include "stamp/single_keys.lua.h"
    ;
static const char single_keys_cluster[] =
#include "stamp/single_keys_cluster.lua.h"
    ;
static struct script any_keys = {.source =
#include "stamp/any_keys.lua.h"
};
static struct script pinned_keys = {.source =
#include "stamp/pinned_keys.lua.h"
};

static int64_t highest_number; /* that any node of a Cluster has given out for this proxy */

bool stamp_batch_is_script(struct slice source)
{
    const char *const scripts[] = {single_keys, single_keys_cluster, unstamp, any_keys.source,
                                   pinned_keys.source};
    for (size_t i = 0; i < COUNT_OF(scripts); i++)
        if (slice_equal(source, slice_of(scripts[i])))
            return true;
    return false;
}

/* Gathering */

bool stamp_is_exempt(struct slice key)
{
    for (size_t i = 0; i < settings->no_stamp.count; i++)
        if (glob_match(settings->no_stamp.at[i], key))
            return true;
    return false;
}

static void note_write(struct stamp_batch *batch, const struct stamp_batch_write *write)
{
    buffer_append(&batch->writes, (struct slice){(const char *)write, sizeof *write});
    batch->exempt_writes += write->exempt;
    batch->has_multi_key_write |= !write->exempt && write->key_count != 1;
}

/* Adds those keys that are exempt, or those that are not. Returns how many. */
static size_t add_keys(struct stamp_batch *batch, int slot, struct args keys, bool exempt)
{
    size_t before = buffer_size(&batch->keys.encoded);
    uint32_t count = 0;
    for (size_t i = 0; i < keys.count; i++) {
        if (stamp_is_exempt(keys.at[i]) == exempt) {
            words_add(&batch->keys, keys.at[i]);
            count++;
        }
    }
    if (count > 0 || keys.count == 0)
        note_write(batch, &(struct stamp_batch_write){count, slot, exempt,
                                                      buffer_size(&batch->keys.encoded) - before});
    return count;
}

void stamp_batch_add(struct stamp_batch *batch, int slot, struct args keys)
{
    if (add_keys(batch, slot, keys, false) < keys.count)
        add_keys(batch, slot, keys, true);
}

void stamp_batch_add_encoded(struct stamp_batch *batch, const struct stamp_batch_write *write,
                             const char *keys)
{
    buffer_append(&batch->keys.encoded, (struct slice){keys, write->size});
    batch->keys.count += write->key_count;
    note_write(batch, write);
}

/* Until when the node counts as near. Load only ever lengthens a round trip, so one short one is proof. */
static int64_t *near_until_us(struct node *node)
{
    static const struct node_state_kind kind = {.size = sizeof(int64_t)};
    return node_state(node, &kind);
}

/* A stamp script costs Redis as much as several writes, however few it stamps. So writes that arrive while
 * the connection has commands unanswered are gathered until those are answered. A lone client never waits,
 * since nothing is unanswered when it sends. Nor does a batch for a distant Redis, which would lose a round
 * trip. */
bool stamp_batch_stays_open(struct placeholder *placeholder, const struct connection *connection)
{
    (void)placeholder;
    return loop_now_us() < *near_until_us(connection->node) && !connection->is_dedicated &&
           buffer_size(&connection->gathered) < ENOUGH_BYTES;
}

/* Numbers in a Cluster
 *
 * They follow the clock in microseconds, and a key's must never fall. Against a clock that steps back, each
 * node keeps the last that it gave out, in the stamps hash of its first slot. Against a slot that moves to a
 * node with a slower clock, each batch carries a floor: what the fastest clock shows by now, at the least. */

static int first_slot_of(struct node *node)
{
    struct first_slot {
        uint64_t epoch;
        int slot;
    };
    static const struct node_state_kind kind = {.size = sizeof(struct first_slot)};
    struct first_slot *first = node_state(node, &kind);
    if (first->epoch != topology_epoch())
        *first = (struct first_slot){topology_epoch(), topology_first_slot(node)};
    return first->slot;
}

static int counter_slot(const struct stamp_batch *batch)
{
    int first = topology_is_cluster() ? first_slot_of(batch->node) : NO_SLOT;
    return first != NO_SLOT || stamp_batch_write_count(batch) == 0 ? first
                                                                   : stamp_batch_write_at(batch, 0)->slot;
}

static int64_t number_floor(void)
{
    int64_t floor = highest_number;
    for (size_t i = 0; topology_is_cluster() && i < topology_master_count(); i++) {
        const struct server_facts *server = facts_of(topology_master(i));
        int64_t elapsed_us = MIN(loop_now_us() - server->read_at_us, 2 * SECOND_US);
        /* A millisecond less, in case this host's clock runs faster than that one. */
        floor = MAX(floor, (server->time_ms - 1) * MILLISECOND_US + elapsed_us);
    }
    return floor;
}

/* Encoding */

/* What the batch adds to Redis's memory if all its stamps are new. */
static int64_t most_bytes(const struct stamp_batch *batch)
{
    size_t overhead = STAMP_OVERHEAD + (topology_is_cluster() ? NEW_HASH_BYTES / 2 : 0);
    return (int64_t)(buffer_size(&batch->keys.encoded) + batch->keys.count * overhead);
}

enum writes_wanted {
    STAMPED_WRITES = 1,
    EXEMPT_WRITES = 2,
};

/* A way through the writes of a batch. */
struct reader {
    const struct stamp_batch *batch;
    unsigned wanted;
    size_t index, offset;
};

/* Moves on to a wanted write and returns it, or NULL at the end. */
static const struct stamp_batch_write *peek(struct reader *reader)
{
    for (; reader->index < stamp_batch_write_count(reader->batch); reader->index++) {
        const struct stamp_batch_write *write = stamp_batch_write_at(reader->batch, reader->index);
        if (reader->wanted & (write->exempt ? EXEMPT_WRITES : STAMPED_WRITES))
            return write;
        reader->offset += write->size;
    }
    return NULL;
}

/* Appends the keys of the write that peek has returned, and moves past it. Returns how many. */
static size_t take_keys(struct reader *reader, struct buffer *out)
{
    const struct stamp_batch_write *write = stamp_batch_write_at(reader->batch, reader->index++);
    const char *keys = buffer_slice(&reader->batch->keys.encoded).data + reader->offset;
    buffer_append(out, (struct slice){keys, write->size});
    reader->offset += write->size;
    return write->key_count;
}

/* Adds the next writes that share a slot, as runs.lua reads them. */
static void add_run(struct reader *reader, struct words *words)
{
    int slot = peek(reader)->slot;
    struct buffer sizes = {0};
    struct words keys = {0};
    for (const struct stamp_batch_write *write; (write = peek(reader)) && write->slot == slot;) {
        uint32_t size = htole32(write->exempt ? -write->key_count : write->key_count);
        buffer_append(&sizes, (struct slice){(const char *)&size, sizeof size});
        keys.count += take_keys(reader, &keys.encoded);
    }
    words_add_own_key(words, OWN_STAMPS, slot);
    words_add(words, buffer_slice(&sizes));
    words_add_all(words, &keys);
    buffer_free(&sizes);
    words_free(&keys);
}

static void add_terms(const struct stamp_batch *batch, struct words *words)
{
    static const char *const purposes[] = {
        [STAMP_AHEAD] = "ahead", [STAMP_AGAIN] = "again", [STAMP_CHECK] = "check"};
    words_add_text(words, purposes[batch->kind.purpose]);
    words_add_own_key(words, OWN_STAMPS, counter_slot(batch));
    words_add_integer(words, number_floor());
    if (stamp_memory_is_ample(batch->node, most_bytes(batch)))
        words_add_text(words, "");
    else
        stamp_memory_add_term(words, batch->node);
}

static void add_runs(const struct stamp_batch *batch, unsigned wanted, struct control_call *call)
{
    for (struct reader reader = {.batch = batch, .wanted = wanted}; peek(&reader);)
        add_run(&reader, &call->words);
    add_terms(batch, &call->words);
    call->script = batch->pins.count > 0 ? &pinned_keys : &any_keys;
    if (batch->pins.count > 0) {
        words_add_all(&call->words, &batch->pins);
        words_add_integer(&call->words, (int64_t)batch->pins.count / 3);
    }
}

static void encode_removals(const struct stamp_batch *batch, struct buffer *out)
{
    struct words call = WORDS("EVAL", unstamp, "0");
    for (struct reader reader = {.batch = batch, .wanted = EXEMPT_WRITES}; peek(&reader);) {
        int slot = peek(&reader)->slot;
        struct words keys = {0};
        while (peek(&reader) && peek(&reader)->slot == slot)
            keys.count += take_keys(&reader, &keys.encoded);
        words_add_own_key(&call, OWN_STAMPS, slot);
        words_add_integer(&call, (int64_t)keys.count);
        words_add_all(&call, &keys);
        words_free(&keys);
    }
    words_finish(&call, out);
}

static size_t stamped_write_count(const struct stamp_batch *batch)
{
    return stamp_batch_write_count(batch) - batch->exempt_writes;
}

static size_t count_runs(const struct stamp_batch *batch)
{
    size_t runs = 1;
    for (size_t i = 1; i < stamp_batch_write_count(batch); i++)
        runs += stamp_batch_write_at(batch, i)->slot != stamp_batch_write_at(batch, i - 1)->slot;
    return runs;
}

static bool suits_short_script(const struct stamp_batch *batch)
{
    size_t writes = stamped_write_count(batch);
    return !batch->has_multi_key_write && writes <= MOST_KEYS_A_CALL && batch->pins.count == 0 &&
           stamp_memory_is_ample(batch->node, most_bytes(batch)) &&
           (!topology_is_cluster() || writes < count_runs(batch) * LONG_RUN);
}

/* This is the hot path, so it writes straight to the connection's buffer. */
static void encode_short_script(const struct stamp_batch *batch, struct buffer *out)
{
    bool in_cluster = topology_is_cluster();
    size_t writes = stamped_write_count(batch);
    resp_array(out, in_cluster ? 5 + 2 * writes : 4 + writes);
    buffer_append(out, SLICE("$4\r\nEVAL\r\n"));
    resp_bulk_text(out, in_cluster ? single_keys_cluster : single_keys);
    buffer_append(out, in_cluster ? SLICE("$1\r\n0\r\n") : SLICE("$1\r\n1\r\n"));
    resp_bulk_text(out, own_key(OWN_STAMPS, counter_slot(batch)).text);
    if (in_cluster) {
        char floor[24];
        (void)snprintf(floor, sizeof floor, "%" PRId64, number_floor());
        resp_bulk_text(out, floor);
    }
    if (!in_cluster && batch->exempt_writes == 0) {
        buffer_append(out, buffer_slice(&batch->keys.encoded));
        return;
    }
    for (struct reader reader = {.batch = batch, .wanted = STAMPED_WRITES}; peek(&reader);) {
        if (in_cluster)
            resp_bulk_text(out, own_key(OWN_STAMPS, peek(&reader)->slot).text);
        take_keys(&reader, out);
    }
}

static void note_sent(struct stamp_batch *batch)
{
    batch->state = BATCH_SENT;
    batch->sent_us = loop_now_us();
}

static bool needs_script(const struct stamp_batch *batch)
{
    return stamped_write_count(batch) > 0 || batch->pins.count > 0;
}

uint32_t stamp_batch_encode_inline(struct stamp_batch *batch, struct buffer *out)
{
    note_sent(batch);
    uint32_t removals = batch->exempt_writes > 0;
    if (removals)
        encode_removals(batch, out);
    if (!needs_script(batch))
        return removals;
    batch->has_short_script = suits_short_script(batch);
    if (batch->has_short_script) {
        encode_short_script(batch, out);
    } else {
        /* With no key declared, a Cluster node lets the script reach every slot that it serves. */
        struct control_call call = {0};
        add_runs(batch, STAMPED_WRITES, &call);
        control_call_encode_eval(&call, out);
    }
    return removals + 1;
}

struct control_call stamp_batch_control_call(struct stamp_batch *batch)
{
    batch->node = topology_node(batch->kind.slot);
    note_sent(batch);
    /* Only the hash is declared, so in a migration the stamp follows it and not the written key. */
    struct control_call call = {.db = batch->kind.db, .slot = batch->kind.slot, .follow_ask = true};
    control_call_add_own_key(&call, OWN_STAMPS);
    add_runs(batch, STAMPED_WRITES | EXEMPT_WRITES, &call);
    return call;
}

/* Replies */

static void note_memory(const struct stamp_batch *batch, const struct outcome *outcome)
{
    int64_t count = outcome->new_stamps;
    int64_t bytes_each =
        STAMP_OVERHEAD + (int64_t)(buffer_size(&batch->keys.encoded) / MAX(batch->keys.count, 1));
    stamp_memory_note_stamps(batch->node, (struct stamp_totals){count, count, count * bytes_each});
    stamp_memory_note_growth(batch->node, MAX(count, 0) * bytes_each);
    stamp_memory_note_withheld(batch->node, outcome->withheld);
    if (outcome->was_full)
        stamp_memory_note_full(batch->node);
}

static void settle(struct stamp_batch *batch, const struct outcome *outcome)
{
    batch->state = outcome->error.size > 0 ? BATCH_FAILED : BATCH_STAMPED;
    batch->answered_us = loop_now_us();
    if (batch->answered_us - batch->sent_us <= NEAR_US)
        *near_until_us(batch->node) = loop_now_us() + NEAR_FOR_US;
    note_memory(batch, outcome);
    stamp_stats.batches += needs_script(batch);
    *(batch->kind.purpose == STAMP_AHEAD ? &stamp_stats.writes_stamped : &stamp_stats.repeated) +=
        (uint64_t)outcome->writes_stamped;
    if (batch->state == BATCH_FAILED) {
        stamp_stats.failures++;
        log_warning("a stamp failed: %.*s", SLICE_SHOWN(outcome->error));
    }
}

static void read_new_stamps(int64_t count, struct outcome *outcome)
{
    outcome->was_full = count < 0;
    outcome->new_stamps += MAX(count, 0);
}

static void read_reply(const struct stamp_batch *batch, const redisReply *reply, struct outcome *outcome)
{
    if (topology_is_cluster())
        highest_number = MAX(highest_number, value_integer(value_at(reply, OUTCOME_LAST_NUMBER)));
    if (batch->has_short_script) {
        read_new_stamps(value_integer(value_at(reply, OUTCOME_NEW_STAMPS)), outcome);
        return;
    }
    outcome->new_stamps += value_integer(value_at(reply, OUTCOME_NEW_STAMPS));
    outcome->writes_stamped = value_integer(value_at(reply, OUTCOME_WRITES_STAMPED));
    outcome->withheld = value_integer(value_at(reply, OUTCOME_WITHHELD));
    outcome->was_full = value_integer(value_at(reply, OUTCOME_WAS_FULL));
}

void stamp_batch_take_control_reply(struct stamp_batch *batch, const redisReply *reply)
{
    struct outcome outcome = {.error = value_is_error(reply) ? value_bytes(reply) : SLICE("")};
    read_reply(batch, reply, &outcome);
    settle(batch, &outcome);
}

void stamp_batch_take_inline_replies(struct stamp_batch *batch, struct slice replies)
{
    struct outcome outcome = {0};
    for (struct slice reply; frame_next(&replies, &reply);) {
        if (frame_is_error(reply)) {
            outcome.error = frame_text(reply);
        } else if (replies.size > 0 || !needs_script(batch)) { /* the removals */
            outcome.new_stamps -= frame_integer(reply);
        } else if (reply.data[0] == ':') {
            read_new_stamps(frame_integer(reply), &outcome);
        } else {
            redisReply *value = value_decode(reply);
            read_reply(batch, value, &outcome);
            value_free(value);
        }
    }
    if (batch->has_short_script && outcome.error.size == 0)
        outcome.writes_stamped = (int64_t)stamped_write_count(batch);
    settle(batch, &outcome);
}

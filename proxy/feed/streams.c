/* streams.c: the upkeep of the feed's streams, which any number of proxies may do at once.
 *
 * A proxy gives a stream to each master that has none. It checks and trims a stream when its oldest entries
 * fall due, when the master has been replaced or restarted, whenever a write or a reader finds something
 * amiss, and else once a minute. A feed whose stream is missing or damaged starts anew.
 *
 * If Redis loses the end of a stream, in a failover or by going back to a backup, a cursor from before the
 * lost entries still finds its place, and nothing in Redis shows the loss. So each proxy remembers the last
 * entry that it added, and the scripts that read or check a stream make sure that this is still there. */
#include "feed/streams.h"

#include "base/log.h"
#include "upstream/facts.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <utlist.h>

enum {
    CHECK_EVERY_MS = 60000,
    LEAST_TRIM_GAP_MS = 500,
    TRIMS_A_RETENTION = 60,
    DOUBT_GAP_US = 5 * MILLISECOND_US,
    /* Redis frees a stream's memory in nodes of 4 kB, so a part of one at each end holds no entry. */
    STREAM_SLACK = 8192,
    LEAST_LIMIT = 8192,
};

/* What tend.lua returns for a stream that is intact. */
enum tended_field {
    TENDED_FIRST_OFFSET,
    TENDED_NEXT_OFFSET,
    TENDED_DUE_IN_MS,
};

/* What this proxy knows of the stream in one slot of one database. Never freed. */
struct stream_state {
    struct stream_name name;
    struct place latest; /* that this proxy added */
    struct place
        former; /* the last before the server changed, which the new server's entries must not hide */
    char added_on[ADDRESS_TEXT_SIZE];

    int64_t first_offset, next_offset;
    int64_t due_us;
    char checked_on[sizeof((struct server_facts){0}).run_id];
    bool is_asking;
    struct stream_state *next;
};

static struct stream_state *streams;
static bool is_doubting;

struct place place_of_entry(int slot, struct slice id)
{
    struct place place = {.slot = slot};
    struct slice offset;
    if (!slice_split(&id, '-', &offset) || !slice_to_integer(offset, &place.offset) ||
        !slice_to_integer(id, &place.time_us))
        return (struct place){.slot = slot};
    return place;
}

void place_add_id(const struct place *place, struct words *words)
{
    char id[48];
    (void)snprintf(id, sizeof id, "%" PRId64 "-%" PRId64, place->offset, place->time_us);
    words_add_text(words, id);
}

/* For a feed of the current registry. What was known of an earlier one is forgotten. */
static struct stream_state *stream_of(const struct feed *feed, int slot)
{
    struct stream_state *stream = streams;
    while (stream && (stream->name.db != feed->db || stream->name.slot != slot))
        stream = stream->next;
    if (!stream) {
        stream = alloc_zeroed(sizeof *stream);
        LL_PREPEND(streams, stream);
    }
    if (stream->name.nonce != feed->nonce || stream->name.nonce == 0)
        *stream = (struct stream_state){
            {feed->db, slot, feed->nonce}, .is_asking = stream->is_asking, .next = stream->next};
    return stream;
}

/* The entries that must still be there */

void stream_note_entry(const struct stream_name *name, struct slice id)
{
    const struct feed *feed = registry_find(&registry, name->db);
    if (!feed || feed->nonce != name->nonce)
        return;
    struct stream_state *stream = stream_of(feed, name->slot);
    struct place entry = place_of_entry(name->slot, id);
    const char *server = topology_node(name->slot)->name;
    bool is_further = entry.offset > stream->latest.offset;
    /* Replies on different connections may overtake each other, but then the times go back too. */
    bool has_gone_back = !is_further && entry.time_us > stream->latest.time_us;
    if (has_gone_back || strcmp(server, stream->added_on) != 0) {
        stream->former = stream->latest;
        memcpy(stream->added_on, server, sizeof stream->added_on);
        stream->due_us = 0;
    } else if (!is_further) {
        return;
    }
    stream->latest = entry;
    stream->due_us =
        MIN(stream->due_us, loop_now_us() + MIN(registry.retention_ms, CHECK_EVERY_MS) * MILLISECOND_US);
}

/* The two arguments for has_lost_entries in search.lua. */
static void add_known_entries(int db, int slot, struct words *words)
{
    const struct feed *feed = registry_find(&registry, db);
    const struct stream_state *stream = feed ? stream_of(feed, slot) : &(struct stream_state){0};
    const struct place *entries[] = {&stream->former, &stream->latest};
    for (size_t i = 0; i < COUNT_OF(entries); i++) {
        if (entries[i]->offset > 0)
            place_add_id(entries[i], words);
        else
            words_add_text(words, "");
    }
}

/* Reading */

static struct control_call read_call(int db, int slot)
{
    static struct script script = {.source =
#include "feed/read.lua.h"
    };
    struct control_call call = {.script = &script, .db = db, .slot = slot, .follow_ask = true, .probe = true};
    control_call_add_own_key(&call, OWN_CHANGES);
    add_known_entries(db, slot, &call.words);
    return call;
}

void stream_read_on(int db, const struct place *place, int64_t bytes, control_done done, void *context)
{
    struct control_call call = read_call(db, place->slot);
    place_add_id(place, &call.words);
    words_add_integer(&call.words, bytes);
    control_send(&call, done, context);
}

void stream_read_last(int db, int slot, control_done done, void *context)
{
    struct control_call call = read_call(db, slot);
    words_add_text(&call.words, "$");
    control_send(&call, done, context);
}

/* Upkeep */

/* The streams on a server share its allowance, less the quarter that the allocator may round up by. */
static int64_t limit_of_stream(int slot, bool is_new)
{
    int64_t sharers = is_new;
    for (size_t i = 0; i < registry.feed_count; i++)
        for (size_t j = 0; j < registry.feeds[i].stream_count; j++)
            sharers += topology_node(registry.feeds[i].slots[j]) == topology_node(slot);
    return MAX(registry.memory / MAX(sharers, 1) / 4 * 3 - STREAM_SLACK, LEAST_LIMIT);
}

/* `done` gets a copy of the name, which it frees. */
static void send_upkeep(const char *action, struct stream_name name, control_done done)
{
    static struct script script = {.source =
#include "feed/tend.lua.h"
    };
    struct control_call call = {.script = &script, .db = name.db, .slot = name.slot, .follow_ask = true};
    control_call_add_own_key(&call, OWN_STAMPS);
    control_call_add_own_key(&call, OWN_CHANGES);
    words_add_text(&call.words, action);
    words_add_integer(&call.words, name.nonce);
    words_add_integer(&call.words, limit_of_stream(name.slot, strcmp(action, "create") == 0));
    words_add_integer(&call.words, registry.retention_ms);
    add_known_entries(name.db, name.slot, &call.words);
    control_send(&call, done, done ? alloc_copy((const char *)&name, sizeof name) : NULL);
}

/* Returns the stream's state, or NULL if the call failed or the feed has started anew meanwhile. */
static struct stream_state *end_asking(struct stream_name *asked, const redisReply *reply)
{
    struct stream_name name = *asked;
    free(asked);
    struct stream_state *stream = streams;
    while (stream->name.db != name.db || stream->name.slot != name.slot)
        stream = stream->next;
    stream->is_asking = false;
    registry_note_problem(value_is_error(reply) ? reply->str : NULL);
    if (value_is_error(reply))
        stream->due_us = 0;
    return !value_is_error(reply) && stream->name.nonce == name.nonce ? stream : NULL;
}

static void on_created(void *context, const redisReply *reply)
{
    const struct stream_state *stream = end_asking(context, reply);
    if (stream)
        registry_add_stream(stream->name.db, stream->name.nonce, stream->name.slot);
}

static void on_trimmed(void *context, const redisReply *reply)
{
    struct stream_state *stream = end_asking(context, reply);
    if (stream && value_count(reply) == 0) {
        log_warning("the change feed of database %d was flushed or lost, and starts anew", stream->name.db);
        registry_restart(stream->name.db, stream->name.nonce);
        stream->due_us = 0;
    } else if (stream) {
        int64_t gap_ms = MAX(registry.retention_ms / TRIMS_A_RETENTION, LEAST_TRIM_GAP_MS);
        int64_t due_in_ms =
            MIN(MAX(value_integer(value_at(reply, TENDED_DUE_IN_MS)), gap_ms), CHECK_EVERY_MS);
        stream->due_us = MIN(stream->due_us, clock_now_us() + due_in_ms * MILLISECOND_US);
        stream->first_offset = value_integer(value_at(reply, TENDED_FIRST_OFFSET));
        stream->next_offset = value_integer(value_at(reply, TENDED_NEXT_OFFSET));
    }
}

static void trim_if_due(struct stream_state *stream)
{
    const char *run_id = facts_of(topology_node(stream->name.slot))->run_id;
    if (stream->is_asking || topology_slot_is_migrating(stream->name.slot) ||
        (clock_now_us() < stream->due_us && strcmp(run_id, stream->checked_on) == 0))
        return;
    memcpy(stream->checked_on, run_id, sizeof stream->checked_on);
    stream->due_us = INT64_MAX;
    stream->is_asking = true;
    send_upkeep("trim", stream->name, on_trimmed);
}

/* In the highest slot, because resharding tools move that last. */
static void create_if_missing(const struct feed *feed, const struct node *master)
{
    int slot;
    if (registry_stream_on(feed, master, &slot))
        return;
    slot = topology_is_cluster() ? SLOT_COUNT - 1 : NO_SLOT;
    while (slot >= 0 && (topology_node(slot) != master || topology_slot_is_migrating(slot)))
        if (--slot < 0)
            return;
    struct stream_state *stream = stream_of(feed, slot);
    if (!stream->is_asking)
        send_upkeep("create", stream->name, on_created);
    stream->is_asking = true;
}

void streams_tend(void)
{
    for (size_t i = 0; i < registry.feed_count && registry.is_on && !registry_is_pausing(); i++) {
        const struct feed *feed = &registry.feeds[i];
        for (size_t j = 0; j < feed->stream_count && !feed->is_lost; j++)
            trim_if_due(stream_of(feed, feed->slots[j]));
        for (size_t j = 0; j < topology_master_count() && !feed->is_lost; j++)
            create_if_missing(feed, topology_master(j));
    }
}

static void check_all(void *context)
{
    (void)context;
    is_doubting = false;
    for (struct stream_state *stream = streams; stream; stream = stream->next)
        stream->due_us = 0;
    if (!facts.is_replica)
        streams_tend();
}

void streams_doubt(void)
{
    if (!is_doubting && registry.feed_count > 0)
        loop_after(DOUBT_GAP_US, check_all, NULL);
    is_doubting |= registry.feed_count > 0;
}

/* Every proxy removes the streams that it sees leave the registry, so it matters little if one dies. */
void streams_follow_registry(const struct registry *former)
{
    for (size_t i = 0; i < former->feed_count; i++) {
        const struct feed *feed = &former->feeds[i], *now = registry_find(&registry, feed->db);
        for (size_t j = 0; j < feed->stream_count && !(now && now->nonce == feed->nonce); j++)
            send_upkeep("remove", (struct stream_name){feed->db, feed->slots[j], feed->nonce}, NULL);
    }
    streams_doubt();
}

int64_t streams_memory_bytes(void)
{
    int64_t bytes = 0;
    for (size_t i = 0; i < registry.feed_count; i++) {
        for (size_t j = 0; j < registry.feeds[i].stream_count; j++) {
            const struct stream_state *stream = stream_of(&registry.feeds[i], registry.feeds[i].slots[j]);
            bytes += MIN(MAX(stream->next_offset, stream->latest.offset) - stream->first_offset,
                         limit_of_stream(stream->name.slot, false));
        }
    }
    return bytes;
}

#include "feed/feed.h"

#include "base/log.h"
#include "feed/keeper.h"
#include "feed/registry.h"
#include "feed/witness.h"
#include "resp/reply_framer.h"
#include "stamp/recording.h"
#include "upstream/redirect.h"

#include <stdio.h>
#include <stdlib.h>
#include <utlist.h>

enum {
    ENTRY_SIZE = 4000,     /* about one node of a stream, the unit in which Redis frees its memory */
    FULL_GROUP = 64 << 10, /* bytes of names for one script */
    AWAIT_REGISTRY_US = 2 * MILLISECOND_US,
};

struct waiter {
    feed_done done;
    void *context;
};

/* The changes that one script records. */
struct group {
    int db;
    const struct node *node;   /* where the keys are */
    struct feed_stream stream; /* that was last tried */
    bool was_redirected;
    struct buffer names;
    struct buffer waiters; /* struct waiter */
    struct group *prev, *next;
};

struct feed_stats feed_stats;

static struct group *gathering;
static bool is_started;
static struct script record_script = {.source =
#include "feed/record.lua.h"
};

void feed_start(void)
{
    extern const struct stamp_recorder feed_recorder;
    stamp_recorder = &feed_recorder;
    is_started = true;
    registry_start();
    keeper_start();
}

void feed_note_flush(void)
{
    if (registry.is_on)
        keeper_hurry();
}

static const struct feed *feed_with_streams(int db)
{
    const struct feed *feed = registry_find(&registry, db);
    return feed && feed->stream_count > 0 ? feed : NULL;
}

bool feed_ignores(int db)
{
    if (is_started && (feed_with_streams(db) || !registry_is_usable()))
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

/* With memory full most of the writes are refused too, and their names must not take more of it. */
bool feed_encode_record(const struct node *node, int db, struct slice names, struct feed_stream *stream,
                        struct buffer *out)
{
    const struct feed *feed = feed_with_streams(db);
    if (!feed || !registry_stream_on(feed, node, &stream->slot))
        return false;
    *stream = (struct feed_stream){db, stream->slot, feed->nonce};
    struct control_call call = record_call(db, stream->slot, names, false);
    control_call_encode_evalsha(&call, out);
    return true;
}

bool feed_take_reply(const struct feed_stream *stream, struct slice text)
{
    if (text.size > 0)
        witness_note(stream->db, stream->nonce, place_of_entry(stream->slot, text));
    return text.size > 0;
}

bool feed_is_script(struct slice text)
{
    script_identify(&record_script);
    return slice_starts_with(text, slice_of(record_script.sha));
}

/* Outside a Cluster the script sees for itself whether there is a feed. */
void feed_add_argument(struct words *words, const struct node *node, int db)
{
    const struct feed *feed = feed_with_streams(db);
    int slot = NO_SLOT;
    if (!topology_is_cluster() || (feed && registry_is_usable() && registry_stream_on(feed, node, &slot))) {
        char names[2 * sizeof(struct own_key_name)];
        (void)snprintf(names, sizeof names, "%s %s", own_key(OWN_STAMPS, slot).text,
                       own_key(OWN_CHANGES, slot).text);
        words_add_text(words, names);
    } else if (feed_ignores(db)) {
        words_add_text(words, "off");
    } else {
        words_add_text(words, "wait");
        keeper_hurry();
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
        keeper_hurry();
    } else if (!feed_take_reply(&group->stream, value_bytes(reply))) {
        /* The stream is gone, and with it the place of every cursor. */
        registry_note_unrecorded();
        keeper_hurry();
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
    group->stream = (struct feed_stream){feed->db, choose_stream(feed, group), feed->nonce};
    struct control_call call = record_call(group->db, group->stream.slot, buffer_slice(&group->names), true);
    call.node = group->was_redirected ? NULL : topology_node(group->stream.slot);
    control_send(&call, on_recorded, group);
}

static void send_gathered(struct deferred_call *call);
static struct deferred_call sending = {.run = send_gathered};
static bool awaits_registry;

static void try_again(void *context)
{
    (void)context;
    awaits_registry = false;
    loop_defer(&sending, PHASE_SEAL);
}

static void send_gathered(struct deferred_call *call)
{
    (void)call;
    if (is_started && !registry_is_usable()) {
        registry_hurry();
        if (!awaits_registry)
            loop_after(AWAIT_REGISTRY_US, try_again, NULL);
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

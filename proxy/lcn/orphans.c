/* orphans.c: dropping the packed entries whose keys have expired, been evicted or been deleted past the
 * proxy.
 *
 * An entry has no name to ask after. So the pass first goes through the keys and marks their fingerprints, in
 * the proxy's memory, since a mark in Redis would replicate a bucket for every key. Then it goes through the
 * buckets and drops the entries that are not marked. A false mark keeps an entry until the next time.
 *
 * SCAN returns every key that exists throughout. A key that came later has an entry with a later time, which
 * is left alone, as is a hash that ADOPT, IMPORT or SETTIME has put old times into since. If the server or
 * the slots change, or the proxy stops, the pass is given up and loses nothing but its work. */
#include "lcn/tidy.h"

#include "base/log.h"
#include "stamp/memory.h"
#include "upstream/facts.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    MOST_MARK_BYTES = 64 << 20,
};

struct search {
    struct store *store;
    struct lease *lease;
    void (*done)(struct store *store, bool is_complete);
    struct stamps_hash *hashes; /* a copy of those that have entries */
    size_t hash_count;
    char run_id[sizeof((struct server_facts *)0)->run_id];
    uint64_t epoch;
    int64_t before_ms;
    enum names_kept unpacks;

    struct marks *marks;
    bool is_marked, is_complete;
};

static struct script keys_script = {.source =
#include "pass/keyspace.lua.h"
};
static struct script list_script = {.source =
#include "lcn/orphans_list.lua.h"
};
static struct script drop_script = {.source =
#include "lcn/orphans_drop.lua.h"
};
static struct script unpack_script = {.source =
#include "lcn/unpack.lua.h"
};

static int compare_slot(const void *slot, const void *hash)
{
    return *(const int *)slot - ((const struct stamps_hash *)hash)->slot;
}

/* Through the keys */

static void add_unpacking_terms(const struct walk *walk, struct words *words)
{
    stamp_memory_add_term(words, walk->node);
    words_add_integer(words, ((const struct search *)walk->pass->state)->unpacks);
}

static void on_unpacked(struct walk *walk, const redisReply *reply)
{
    (void)reply;
    stamp_memory_note_growth(walk->node, (int64_t)batch_step_count(&walk->step.keys) * LOOSE_STAMP_BYTES);
}

static void end_page(struct walk *walk)
{
    ((struct search *)walk->pass->state)->is_marked = walk->step.reached.cursor == 0;
    walk_advance(walk);
}

static void on_keys(struct walk *walk, const redisReply *reply)
{
    static const struct stage unpacking = {.script = &unpack_script,
                                           .writes = true,
                                           .add_terms = add_unpacking_terms,
                                           .read = on_unpacked,
                                           .then = end_page};
    struct search *search = walk->pass->state;
    const redisReply *keys = value_at(reply, 1);
    for (size_t i = 0; i < value_count(keys); i++) {
        struct slice key = value_bytes(value_at(keys, i));
        int slot = topology_slot(key);
        const struct stamps_hash *hash =
            bsearch(&slot, search->hashes, search->hash_count, sizeof *hash, compare_slot);
        if (hash)
            marks_add(search->marks, fingerprint_of_key(hash->salt, key));
        if (hash && search->unpacks != NAMES_OF_NONE)
            batch_add(&walk->step.keys, key);
    }
    walk->step.reached = (struct position){.cursor = value_integer(value_at(reply, 0))};
    batch_sort(&walk->step.keys);
    stage_run(walk, &unpacking, &walk->step.keys);
}

/* Through the buckets. The position's slot is a place in search->hashes, and its cursor a bucket. */

static void add_hash(struct words *words, const struct stamps_hash *hash)
{
    words_add_own_key(words, OWN_STAMPS, hash->slot);
    words_add(words, (struct slice){hash->salt, SALT_SIZE});
}

static void on_dropped(struct walk *walk, const redisReply *reply)
{
    int64_t entries = value_integer(value_at(reply, 0)), stamps = value_integer(value_at(reply, 1));
    stamp_stats.cleared += (uint64_t)stamps;
    stamp_memory_note_stamps(walk->node, (struct stamp_totals){-stamps, 0, -entries * 25});
    walk_advance(walk);
}

static void add_unmarked(struct search *search, const struct stamps_hash *hash, struct slice fingerprints,
                         struct words *words)
{
    struct buffer unmarked = {0};
    for (size_t at = 0; at + FINGERPRINT_SIZE <= fingerprints.size; at += FINGERPRINT_SIZE)
        if (!marks_have(search->marks, fingerprint_read(fingerprints.data + at)))
            buffer_append(&unmarked, (struct slice){fingerprints.data + at, FINGERPRINT_SIZE});
    if (buffer_size(&unmarked) > 0) {
        add_hash(words, hash);
        words_add(words, buffer_slice(&unmarked));
    }
    buffer_free(&unmarked);
}

static void on_entries(struct walk *walk, const redisReply *reply)
{
    struct search *search = walk->pass->state;
    const redisReply *found = value_at(reply, 2);
    struct control_call call = {.script = &drop_script};
    words_add_integer(&call.words, search->before_ms);
    for (size_t i = 0; i < value_count(found); i++)
        add_unmarked(search, &search->hashes[(size_t)walk->position.slot + i],
                     value_bytes(value_at(found, i)), &call.words);
    walk->step.reached =
        (struct position){.slot = walk->position.slot + (int)value_integer(value_at(reply, 0)),
                          .cursor = value_integer(value_at(reply, 1))};
    if (call.words.count > 1) {
        walk_send(walk, &call, on_dropped);
    } else {
        words_free(&call.words);
        walk_advance(walk);
    }
}

static void list_entries(struct walk *walk)
{
    const struct search *search = walk->pass->state;
    struct control_call call = {.script = &list_script, .probe = true};
    words_add_integer(&call.words, search->before_ms);
    words_add_integer(&call.words, walk->step_size);
    words_add_integer(&call.words, walk->position.cursor);
    size_t first = (size_t)walk->position.slot,
           end = first + (size_t)MIN(walk->step_size / 10 + 1, MOST_HASHES_A_STEP);
    for (size_t i = first; i < MIN(end, search->hash_count); i++)
        add_hash(&call.words, &search->hashes[i]);
    walk_send(walk, &call, on_entries);
}

/* The pass */

static void step(struct walk *walk)
{
    struct search *search = walk->pass->state;
    search->is_complete = search->is_marked && (size_t)walk->position.slot == search->hash_count;
    /* A lost connection may have led to another server, to which the cursor means nothing. */
    if (search->is_complete || walk->failures > 0 || search->epoch != topology_epoch() ||
        strcmp(search->run_id, facts_of(walk->node)->run_id) != 0 || !upkeep_may_run(search->lease)) {
        walk_end(walk);
    } else if (search->is_marked) {
        list_entries(walk);
    } else {
        struct control_call call = {.script = &keys_script, .probe = true};
        words_add_integer(&call.words, walk->position.cursor);
        words_add_integer(&call.words, walk->step_size);
        walk_send(walk, &call, on_keys);
    }
}

static void release(struct pass *pass)
{
    struct search *search = pass->state;
    if (search->lease)
        lease_give_up(search->lease);
    marks_free(search->marks);
    free(search->hashes);
    search->done(search->store, search->is_complete);
}

static void copy_hashes(struct search *search, const struct store *store)
{
    search->hashes = alloc_zeroed((store->hash_count + 1) * sizeof *search->hashes);
    for (size_t i = 0; i < store->hash_count; i++)
        if (store->hashes[i].entries > 0 &&
            (store->hashes[i].slot == NO_SLOT || !topology_slot_is_migrating(store->hashes[i].slot)))
            search->hashes[search->hash_count++] = store->hashes[i];
}

void orphans_start(struct store *store, struct lease *lease,
                   void (*done)(struct store *store, bool is_complete))
{
    static const struct pass_kind kind = {.name = "search for orphaned stamps",
                                          .outcome = "dropped",
                                          .is_upkeep = true,
                                          .state_size = sizeof(struct search),
                                          .step = step,
                                          .release = release};
    const struct server_facts *server = facts_of(store->node);
    struct search *search = upkeep_walk(&kind, store->node, store->db)->pass->state;
    *search = (struct search){.store = store,
                              .lease = lease,
                              .done = done,
                              .epoch = store->epoch,
                              .before_ms = server->time_ms - STAMP_SETTLES_MS,
                              .unpacks = store->needs_names ? tidy_names_kept(store->node, store->db)
                                                            : NAMES_OF_NONE,
                              .marks = marks_new(store->keys, MOST_MARK_BYTES)};
    memcpy(search->run_id, server->run_id, sizeof search->run_id);
    copy_hashes(search, store);
    if (lease)
        lease_want(lease);
}

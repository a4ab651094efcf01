/* tidy.c: walking the stamps hashes, to clear and pack loose stamps or to give memory back.
 *
 * A step is one script that scans, judges and changes, so it is safe beside writers and other proxies. */
#include "lcn/tidy.h"

#include "base/log.h"
#include "feed/feed.h"
#include "feed/registry.h"
#include "pass/stats.h"
#include "settings/settings.h"
#include "stamp/memory.h"
#include "upstream/facts.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    SAMPLE_SIZE = 100,
    MANY_DEAD_PERCENT = 10,
    MOST_PERCENT = 50,
    /* A step that took longer was kept waiting for a core, and smaller steps would only fall behind. */
    MOST_US_A_STAMP = 4,
    /* Where round trips are too long for steps of the usual length to use the walk's share. */
    MOST_STRETCH = 3,
    GIVING_STEP_SIZE = 600, /* a few milliseconds, in which other clients cannot add as much as it frees */
};

struct terms {
    int64_t size, dead_after_ms, pack_after_ms;
    bool is_short, drops_youngest;
};

static struct script tidy_script = {.source =
#include "lcn/tidy.lua.h"
};

enum names_kept tidy_names_kept(struct node *node, int db)
{
    const struct server_facts *server = facts_of(node);
    if (!registry_find(&registry, db))
        return NAMES_OF_NONE;
    return server->may_evict_own_keys && server->max_memory > 0 ? NAMES_OF_ALL : NAMES_OF_EXPIRING;
}

/* Steps */

static void add_terms(struct words *words, const struct store *store, int64_t cursor, struct terms terms)
{
    feed_add_argument(words, store->node, store->db);
    const int64_t numbers[] = {cursor,
                               terms.size,
                               terms.dead_after_ms,
                               terms.pack_after_ms,
                               tidy_names_kept(store->node, store->db),
                               terms.is_short,
                               terms.drops_youngest};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        words_add_integer(words, numbers[i]);
}

/* Goes on from a position. A census may replace the store's list at any time, so the slots that the call
 * names are kept in the step's keys. Returns false, and sends nothing, at the end of the store. */
static bool send_step(struct walk *walk, const struct store *store, struct position from, struct terms terms,
                      walk_reader reader)
{
    struct batch *named = &walk->step.keys;
    size_t most = (size_t)MIN(terms.size / 6 + 1, MOST_HASHES_A_STEP);
    for (size_t i = census_find(store, from.slot); i < store->hash_count && named->count < most; i++)
        if (store->hashes[i].loose > 0 || terms.drops_youngest || !topology_is_cluster())
            batch_add(named, SLICE(""))->slot = store->hashes[i].slot;
    if (named->count == 0)
        return false;
    struct control_call call = {.script = &tidy_script};
    add_terms(&call.words, store, named->at[0].slot == from.slot ? from.cursor : 0, terms);
    for (size_t i = 0; i < named->count; i++)
        words_add_own_key(&call.words, OWN_STAMPS, named->at[i].slot);
    walk->db = store->db;
    walk_send(walk, &call, reader);
    return true;
}

static int64_t field(const redisReply *reply, enum tidy_field index)
{
    return value_integer(value_at(reply, index));
}

/* Counts what the step did, and returns how far it came. */
static struct position read_step(struct walk *walk, const redisReply *reply)
{
    sweeper_stats.stamps_checked += (uint64_t)field(reply, TIDY_CHECKED);
    stamp_stats.cleared += (uint64_t)field(reply, TIDY_CLEARED);
    stamp_stats.packed += (uint64_t)field(reply, TIDY_PACKED);
    stamp_memory_note_given_back(walk->node, field(reply, TIDY_GIVEN_BACK));
    stamp_memory_note_stamps(walk->node, (struct stamp_totals){-field(reply, TIDY_STAMPS_GONE),
                                                               -field(reply, TIDY_LOOSE_GONE),
                                                               -field(reply, TIDY_BYTES_FREED)});
    walk->step.listed_bytes = (size_t)field(reply, TIDY_NAME_BYTES);
    const struct batch *named = &walk->step.keys;
    size_t done = (size_t)field(reply, TIDY_HASHES_DONE);
    return (struct position){.slot = done < named->count ? named->at[done].slot
                                                         : named->at[named->count - 1].slot + 1,
                             .cursor = field(reply, TIDY_CURSOR)};
}

/* Clearing and packing */

struct tidying_state {
    struct store *store;
    struct tidying tidying;
    bool is_sampling;
};

/* The walk must keep up with writers, so its share of Redis's time follows the share of stamps that it frees,
 * from sweep-time-percent up to a half. Packing is in no hurry while there is room. */
static void adjust_pace(struct walk *walk, const redisReply *reply)
{
    int64_t freed =
        field(reply, TIDY_CLEARED) + (stamp_memory_is_short(walk->node) ? field(reply, TIDY_PACKED) : 0);
    int64_t percent = MIN(2 * 100 * freed / MAX(field(reply, TIDY_CHECKED), 1), MOST_PERCENT);
    walk->time_percent = percent > settings->sweep_time_percent ? percent : 0;
}

static int64_t step_size(const struct walk *walk)
{
    if (!walk->time_percent)
        return walk->step_size;
    int64_t size = MAX(walk->step_size, MILLISECOND_US / MOST_US_A_STAMP);
    return MIN(size * (pace_pause_us(&walk->own_account) == 0 ? MOST_STRETCH : 1), 1500);
}

static bool is_worth_going_on(const struct tidying *tidying, const redisReply *sample)
{
    bool are_all_young = field(sample, TIDY_PACKED) == 0 && field(sample, TIDY_OLDEST_MS) >= 0;
    return field(sample, TIDY_CLEARED) * 100 >= field(sample, TIDY_CHECKED) * MANY_DEAD_PERCENT ||
           (tidying->pack_after_ms >= 0 && !are_all_young);
}

static void on_tidied(struct walk *walk, const redisReply *reply)
{
    struct tidying_state *state = walk->pass->state;
    if (value_count(reply) == 0) {
        walk_end(walk);
        return;
    }
    walk->step.reached = read_step(walk, reply);
    adjust_pace(walk, reply);
    if (field(reply, TIDY_OLDEST_MS) >= 0)
        state->tidying.oldest_us =
            MIN(state->tidying.oldest_us, loop_now_us() - field(reply, TIDY_OLDEST_MS) * MILLISECOND_US);
    if (state->is_sampling) {
        state->is_sampling = false;
        walk->step.reached = walk->position;
        walk->step.reached.finished = !is_worth_going_on(&state->tidying, reply);
    }
    walk_advance(walk);
}

/* Each hash is picked in proportion to its size. Any number will do for a cursor. */
static struct position random_position(const struct store *store)
{
    int64_t left = random() % MAX(store->loose, 1);
    const struct stamps_hash *hash = store->hashes;
    while (hash < store->hashes + store->hash_count && (left -= hash->loose) >= 0)
        hash++;
    return store->loose > 0 ? (struct position){.slot = hash->slot, .cursor = random()}
                            : (struct position){0};
}

static void tidy_step(struct walk *walk)
{
    struct tidying_state *state = walk->pass->state;
    struct tidying *tidying = &state->tidying;
    struct terms terms = {.size = state->is_sampling ? SAMPLE_SIZE : step_size(walk),
                          .dead_after_ms = STAMP_SETTLES_MS,
                          .pack_after_ms = tidying->pack_after_ms,
                          .is_short = stamp_memory_is_short(walk->node)};
    if (!upkeep_may_run(tidying->lease)) {
        walk_end(walk);
        return;
    }
    if (tidying->lease && !state->is_sampling)
        lease_want(tidying->lease);
    struct position from = state->is_sampling ? random_position(state->store) : walk->position;
    if (!send_step(walk, state->store, from, terms, on_tidied)) {
        tidying->is_complete = !state->is_sampling;
        walk_end(walk);
    }
}

static void end_tidying(struct pass *pass)
{
    struct tidying_state *state = pass->state;
    if (pass->error && !pass->stopping)
        log_warning("cannot clear and pack the stamps on %s: %s", state->store->node->name, pass->error);
    if (state->tidying.lease)
        lease_give_up(state->tidying.lease);
    state->tidying.done(state->store, &state->tidying);
}

void tidy_start(struct store *store, struct tidying tidying)
{
    static const struct pass_kind kind = {.name = "tidying of stamps",
                                          .outcome = "cleared or packed",
                                          .is_upkeep = true,
                                          .state_size = sizeof(struct tidying_state),
                                          .step = tidy_step,
                                          .release = end_tidying};
    tidying.started_us = loop_now_us();
    tidying.oldest_us = INT64_MAX;
    struct tidying_state *state = upkeep_walk(&kind, store->node, store->db)->pass->state;
    *state = (struct tidying_state){store, tidying, tidying.samples_first};
}

/* Giving memory back
 *
 * A round goes through all stores of a master. The first packs every loose stamp and drops the dead ones,
 * however young, which loses nothing. Each later one drops the youngest quarter of what it meets, since those
 * keys are the likeliest to be written again. Work stops as soon as there is room, and goes on from the same
 * place the next time. */

struct giving {
    struct store *store; /* NULL between rounds */
    struct position position;
    bool drops, has_freed;
    int64_t loose_after_packing;
    bool has_more;
};

static struct giving *giving_of(struct node *node)
{
    static const struct node_state_kind kind = {.size = sizeof(struct giving)};
    return node_state(node, &kind);
}

static void on_measured(struct walk *walk, const redisReply *reply)
{
    stamp_memory_take_info(walk->node, value_bytes(reply));
    walk_advance(walk);
}

static void on_given(struct walk *walk, const redisReply *reply)
{
    struct giving *giving = giving_of(walk->node);
    if (value_count(reply) == 0) {
        giving->has_more = false;
        walk_end(walk);
        return;
    }
    giving->position = read_step(walk, reply);
    giving->has_freed |= field(reply, TIDY_GIVEN_BACK) > 0;
    struct control_call call = {.probe = true, .words = WORDS("INFO", "memory")};
    walk->db = 0;
    walk_send(walk, &call, on_measured);
}

static void enter_store(struct giving *giving, struct store *store)
{
    giving->store = store;
    giving->position = (struct position){.slot = NO_SLOT};
}

static void end_round(struct giving *giving, struct node *node)
{
    giving->has_more = !giving->drops || giving->has_freed;
    giving->drops = true;
    giving->has_freed = false;
    giving->loose_after_packing = stamp_memory_held(node).loose;
}

static void giving_step(struct walk *walk)
{
    struct giving *giving = giving_of(walk->node);
    struct terms terms = {.size = GIVING_STEP_SIZE, .is_short = true, .drops_youngest = giving->drops};
    if (!stamp_memory_is_owed(walk->node)) {
        walk_end(walk);
        return;
    }
    for (; giving->store; enter_store(giving, giving->store->next))
        if (send_step(walk, giving->store, giving->position, terms, on_given))
            return;
    end_round(giving, walk->node);
    walk_end(walk);
}

static void end_giving(struct pass *pass)
{
    struct node *node = pass->walks->node;
    struct giving *giving = giving_of(node);
    if (pass->error && !pass->stopping)
        log_warning("cannot free the memory of stamps on %s: %s", node->name, pass->error);
    stamp_memory_given_back(node, giving->has_more && !pass->error && !pass->stopping);
}

static void start_giving(struct node *node, bool is_counted)
{
    static const struct pass_kind kind = {.name = "giving back of memory",
                                          .outcome = "dropped",
                                          .is_upkeep = true,
                                          .step = giving_step,
                                          .release = end_giving};
    struct giving *giving = giving_of(node);
    if (!is_counted) {
        stamp_memory_given_back(node, false);
        return;
    }
    if (!giving->store)
        enter_store(giving, census_stores(node));
    giving->has_more = true;
    upkeep_walk(&kind, node, 0)->time_percent = 100;
}

void tidy_give_back(struct node *node)
{
    struct giving *giving = giving_of(node);
    /* There has been room for new stamps since, and packing those comes first again. */
    if (giving->drops && stamp_memory_held(node).loose > giving->loose_after_packing + SAMPLE_SIZE)
        *giving = (struct giving){0};
    if (giving->store)
        start_giving(node, true);
    else
        census_take(node, true, start_giving);
}

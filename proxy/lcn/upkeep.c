/* upkeep.c: the proxy's care for the stamps that are stored: counting, clearing and packing them.
 *
 * A write leaves a loose stamp, which carries its key's name and outlives the key. Three passes see to it:
 *
 *     census.c    counts the stamps, for the statistics, for stamp/memory.c and for the other two
 *     tidy.c      drops loose stamps whose keys are gone, packs cold ones, and gives memory back
 *     orphans.c   drops packed stamps whose keys are gone
 *
 * This file decides when each is worth its cost. It goes by the health check's figures, so while nothing
 * changes it sends nothing. A pass then rests for about a thousand times as long as it runs, unless a sample
 * shows that many stamps are dead. Long passes take a lease, so that one proxy does them for all. */
#include "lcn/upkeep.h"

#include "coord/shared.h"
#include "lcn/tidy.h"
#include "resp/value.h"
#include "settings/settings.h"
#include "stamp/memory.h"
#include "upstream/facts.h"

#include <stdlib.h>
#include <sys/param.h>

#define HOUR_US (INT64_C(3600) * SECOND_US)

enum {
    /* How many changes to its data make a census of a master worth while. Fewer wait a minute, or in a
     * Cluster an hour. */
    CHANGES_A_CENSUS = 20,
    CHANGES_A_CLUSTER_CENSUS = 1000,
    /* A hash takes about 13 µs to count, and every proxy counts for itself. */
    CENSUS_REST_A_HASH_US = 13000,
    PRESSING_CENSUS_REST_A_HASH_US = 700,

    REST_A_STAMP_US = 1000,
    STAMPS_A_HASH = 10, /* that take as long to walk as entering a hash does */
    LEAST_REST_US = 2 * SECOND_US - 200 * MILLISECOND_US,
    HURRY = 10,        /* how much shorter the rest is when there is a reason */
    SMALL_WALK = 5000, /* stamps or keys, for which a lease would cost more than it saves */
    FIRST_PACKING_US = 5 * SECOND_US,
    /* A stamp that dies young may be dropped only once it has settled. */
    SUSPECT_FOR_US = STAMP_SETTLES_MS * MILLISECOND_US + SECOND_US,
};

/* What a master has shown of itself. */
struct activity {
    char run_id[sizeof((struct server_facts *)0)->run_id];
    int64_t dirty, removed,
        keys;        /* at the last health check: its writes since a save, and keys expired or evicted */
    int64_t changes; /* since the last census began */
    bool lost_keys, had_lost_keys; /* since then, and before it */
    int64_t counted_keys;
    struct stamp_totals counted; /* by that census */
    int64_t counted_us;
    uint64_t epoch;
    bool is_counting;
};

static bool is_stopped;

static struct activity *activity_of(struct node *node)
{
    static const struct node_state_kind kind = {.size = sizeof(struct activity)};
    return node_state(node, &kind);
}

static bool has_rested(int64_t since_us, int64_t rest_us)
{
    return since_us == 0 || loop_now_us() - since_us >= MAX(rest_us, LEAST_REST_US);
}

static void on_lease_changed(struct lease *lease, const char *error)
{
    (void)lease, (void)error; /* each step looks for itself */
}

static struct lease *lease_for(const struct store *store, struct lease *lease, const char *job, int64_t size)
{
    if (!lease->name)
        *lease =
            (struct lease){.name = alloc_printf("%s %d %d", job, topology_first_slot(store->node), store->db),
                           .changed = on_lease_changed};
    return size > SMALL_WALK ? lease : NULL;
}

/* A long pass leaves word that it is done for as long as it rests, so that other proxies do not repeat it. */
static bool was_done_elsewhere(const struct lease *lease)
{
    return lease && shared_find("upkeep", slice_of(lease->name));
}

static void leave_word(const struct lease *lease, int64_t rest_us)
{
    if (lease && rest_us > 20 * SECOND_US && !is_stopped)
        shared_write(&(struct shared_change){.section = "upkeep",
                                             .name = slice_of(lease->name),
                                             .value = SLICE("done"),
                                             .for_ms = rest_us / MILLISECOND_US},
                     1, NULL, NULL);
}

/* Clearing and packing */

static int64_t tidying_size(const struct store *store)
{
    return store->loose + store->entries / 24 + (int64_t)store->hash_count * STAMPS_A_HASH;
}

static int64_t tidying_rest_us(const struct store *store)
{
    return tidying_size(store) * REST_A_STAMP_US /
           (tidy_names_kept(store->node, store->db) == NAMES_OF_NONE ? 1 : HURRY);
}

/* Whether room is short, and enough has become loose since the last packing to make a difference. */
static bool packs_early(const struct store *store)
{
    int64_t new_bytes = (store->loose - store->loose_after_packing) * LOOSE_STAMP_BYTES;
    return stamp_memory_is_short(store->node) && new_bytes > facts_of(store->node)->max_memory / 1000;
}

static int64_t pack_after_us(const struct store *store)
{
    return MIN(settings->stamp_pack_after_ms, packs_early(store) ? STAMP_SETTLES_MS : INT64_MAX) *
           MILLISECOND_US;
}

static bool is_time_to_pack(const struct store *store)
{
    int64_t after_us = pack_after_us(store),
            rest_us = MAX(after_us / 2, tidying_size(store) * REST_A_STAMP_US / HURRY / HURRY);
    return store->cold_since_us <= loop_now_us() - after_us && has_rested(store->packed_us, rest_us);
}

/* Keys that go are worth a pass at once, and another when their stamps have settled. The feed is waiting for
 * each of them, and so gets passes in between too. */
static bool is_owed_since(const struct store *store, int64_t last_us)
{
    int64_t settled_us = store->departed_us + SUSPECT_FOR_US;
    bool has_settled =
        loop_now_us() >= settled_us || tidy_names_kept(store->node, store->db) != NAMES_OF_NONE;
    return store->departed_us && last_us < (has_settled ? settled_us : store->departed_us);
}

static void on_packing_ended(struct store *store, const struct tidying *tidying)
{
    bool knows_oldest = tidying->is_complete || tidying->oldest_us != INT64_MAX;
    store->packed_us = tidying->started_us;
    store->cold_since_us = MIN(store->cold_since_us, knows_oldest ? tidying->oldest_us : tidying->started_us);
    store->loose_after_packing = tidying->is_complete && tidying->oldest_us == INT64_MAX ? store->loose : 0;
}

static void on_tidied(struct store *store, const struct tidying *tidying)
{
    store->is_tidying = false;
    store->sampled_us = tidying->started_us;
    if (tidying->is_complete || !tidying->samples_first)
        store->cleared_us = tidying->started_us;
    if (tidying->is_complete)
        leave_word(tidying->lease, MIN(tidying_rest_us(store), pack_after_us(store) / 2));
    if (tidying->pack_after_ms >= 0)
        on_packing_ended(store, tidying);
}

static void consider_tidying(struct store *store)
{
    struct lease *lease = lease_for(store, &store->tidying, "tidying", tidying_size(store));
    if (store->is_tidying || store->loose == 0 || !upkeep_may_run(lease))
        return;
    bool is_done = was_done_elsewhere(lease);
    bool packs = is_time_to_pack(store) && (!is_done || packs_early(store));
    bool clears = is_owed_since(store, store->cleared_us) &&
                  has_rested(store->cleared_us, tidying_rest_us(store)) && !is_done;
    bool samples = is_owed_since(store, store->sampled_us) && tidying_rest_us(store) > LEAST_REST_US;
    if (!packs && !clears && !samples)
        return;
    /* A proxy that has just started cannot know whether any stamp is cold. */
    struct tidying tidying = {.pack_after_ms = packs ? pack_after_us(store) / MILLISECOND_US : -1,
                              .samples_first = !clears && (!packs || store->packed_us == 0),
                              .lease = lease,
                              .done = on_tidied};
    store->cold_since_us = packs ? INT64_MAX : store->cold_since_us;
    store->is_tidying = true;
    tidy_start(store, tidying);
}

/* Orphans */

static int64_t orphans_rest_us(const struct store *store)
{
    bool are_certain = store->entries > store->keys - (int64_t)store->hash_count;
    return (store->keys + store->entries) * REST_A_STAMP_US / (are_certain ? HURRY * HURRY : 1);
}

static void on_orphans_sought(struct store *store, bool is_complete)
{
    store->is_seeking_orphans = false;
    store->needs_names &= !is_complete;
    if (is_complete && store->keys > SMALL_WALK)
        leave_word(&store->seeking_orphans, orphans_rest_us(store));
    if (!is_complete)
        store->departed_us = loop_now_us();
}

static void consider_orphans(struct store *store)
{
    struct lease *lease = lease_for(store, &store->seeking_orphans, "orphans", store->keys);
    bool has_feed = tidy_names_kept(store->node, store->db) != NAMES_OF_NONE;
    store->needs_names = has_feed && store->entries > 0 && (store->needs_names || !store->had_feed);
    store->had_feed = has_feed;
    bool is_suspect = is_owed_since(store, store->orphans_sought_us);
    bool is_due = store->needs_names
                      ? has_rested(store->orphans_sought_us, 0)
                      : is_suspect && has_rested(store->orphans_sought_us, orphans_rest_us(store)) &&
                            !was_done_elsewhere(lease);
    if (!is_due || store->is_seeking_orphans || store->entries == 0 || !upkeep_may_run(lease))
        return;
    store->is_seeking_orphans = true;
    store->orphans_sought_us = loop_now_us();
    orphans_start(store, lease, on_orphans_sought);
}

/* Counting */

static void consider_passes(struct node *node)
{
    for (struct store *store = census_stores(node); store && !is_stopped; store = store->next) {
        if (store->cleared_us == 0 || facts_of(node)->is_replica)
            continue;
        consider_tidying(store);
        consider_orphans(store);
    }
}

/* Nothing is known of its past, but only a sure sign of dead stamps is worth a pass at every start of a
 * proxy. */
static void meet_store(struct store *store)
{
    int64_t now_us = loop_now_us(), after_us = pack_after_us(store);
    bool has_dead = store->loose + store->entries > store->keys - (int64_t)store->hash_count;
    store->departed_us = has_dead ? now_us : 0;
    store->cleared_us = store->orphans_sought_us = now_us - 1;
    store->cold_since_us = store->loose > 0 ? now_us - after_us + MIN(after_us, FIRST_PACKING_US) : INT64_MAX;
    store->packed_us = 0;
}

/* A key that came and went between two looks shows as a stamp more than there are keys more. */
static void compare_with_last(struct store *store, const struct activity *activity)
{
    int64_t more_keys = store->keys - store->seen_keys;
    int64_t more_stamps = store->loose + store->entries - store->seen_stamps;
    if (activity->had_lost_keys || more_keys < 0 || more_stamps > more_keys)
        store->departed_us = loop_now_us();
    if (store->loose > 0)
        store->cold_since_us = MIN(store->cold_since_us, activity->counted_us);
    store->loose_after_packing = MIN(store->loose_after_packing, store->loose);
}

static void on_counted(struct node *node, bool succeeded)
{
    struct activity *activity = activity_of(node);
    activity->is_counting = false;
    if (!succeeded)
        return;
    for (struct store *store = census_stores(node); store; store = store->next) {
        if (store->cleared_us == 0 || activity->counted_us == 0)
            meet_store(store);
        else
            compare_with_last(store, activity);
        store->seen_keys = store->keys;
        store->seen_stamps = store->loose + store->entries;
    }
    activity->counted = stamp_memory_held(node);
    activity->counted_us = loop_now_us();
    consider_passes(node);
}

static void read_activity(struct activity *activity, const struct server_facts *server)
{
    int64_t dirty = info_integer(server->info, "rdb_changes_since_last_save");
    int64_t removed = info_integer(server->info, "expired_keys") + info_integer(server->info, "evicted_keys");
    int64_t keys = 0;
    for (size_t i = 0; i < server->database_count; i++)
        keys += server->databases[i].keys;
    if (strcmp(activity->run_id, server->run_id) != 0) {
        memcpy(activity->run_id, server->run_id, sizeof activity->run_id);
        activity->counted_us = 0;
    }
    int64_t lost = MAX(MAX(removed - activity->removed, activity->keys - keys), 0);
    activity->changes +=
        MAX(dirty >= activity->dirty ? dirty - activity->dirty : dirty, keys - activity->keys) + lost;
    activity->lost_keys |= lost > 0;
    activity->dirty = dirty;
    activity->removed = removed;
    activity->keys = keys;
}

static bool differs_by_a_tenth(int64_t now, int64_t then)
{
    return llabs(now - then) > then / 10;
}

/* Whether the last census is far out, or something waits for the next. */
static bool is_census_pressing(const struct store *store, const struct activity *activity)
{
    return differs_by_a_tenth(activity->keys, activity->counted_keys) ||
           differs_by_a_tenth(stamp_memory_held(store->node).bytes, activity->counted.bytes) ||
           activity->epoch != topology_epoch() || stamp_memory_is_short(store->node) ||
           (activity->lost_keys && tidy_names_kept(store->node, store->db) != NAMES_OF_NONE);
}

/* A Cluster's masters are counted after many changes, or when a pass may be due for a few. */
static int64_t cluster_census_rest_us(struct node *node, const struct activity *activity)
{
    const struct store *store = census_stores(node);
    int64_t rest_us =
        (int64_t)store->hash_count *
        (is_census_pressing(store, activity) ? PRESSING_CENSUS_REST_A_HASH_US : CENSUS_REST_A_HASH_US);
    if (activity->changes >= CHANGES_A_CLUSTER_CENSUS || activity->epoch != topology_epoch() ||
        activity->keys == 0)
        return rest_us;
    int64_t due_us = MIN(settings->stamp_pack_after_ms * MILLISECOND_US, HOUR_US);
    if (activity->lost_keys && tidy_names_kept(store->node, store->db) != NAMES_OF_NONE)
        due_us = MIN(due_us, tidying_rest_us(store));
    else if (activity->lost_keys)
        due_us = MIN(due_us, settings->sweep_interval_ms * MILLISECOND_US + tidying_rest_us(store) * HURRY);
    return MAX(rest_us, due_us);
}

static bool is_time_to_count(struct node *node, const struct activity *activity)
{
    struct stamp_totals held = stamp_memory_held(node);
    bool has_changed = held.bytes != activity->counted.bytes || activity->keys != activity->counted_keys ||
                       activity->lost_keys || activity->epoch != topology_epoch();
    int64_t rested_us = loop_now_us() - activity->counted_us;
    if (activity->counted_us == 0)
        return true;
    if (topology_is_cluster())
        return (has_changed || activity->changes > 0) && rested_us >= cluster_census_rest_us(node, activity);
    int64_t few_wait_us = MIN(settings->stamp_pack_after_ms * MILLISECOND_US, 60 * SECOND_US);
    return has_changed || activity->changes >= (rested_us >= few_wait_us ? 1 : CHANGES_A_CENSUS);
}

void upkeep_tend(struct node *master)
{
    struct activity *activity = activity_of(master);
    if (is_stopped || !facts.known)
        return;
    read_activity(activity, facts_of(master));
    if (activity->is_counting)
        return;
    if (!is_time_to_count(master, activity)) {
        consider_passes(master);
        return;
    }
    activity->had_lost_keys = activity->lost_keys;
    activity->lost_keys = false;
    activity->changes = 0;
    activity->counted_keys = activity->keys;
    activity->epoch = topology_epoch();
    activity->is_counting = true;
    census_take(master, false, on_counted);
}

/* The first health check comes before the slots are known, and the second only a second later. */
void upkeep_meet_masters(void)
{
    for (size_t i = 0; i < topology_master_count(); i++)
        if (facts_of(topology_master(i))->known && !activity_of(topology_master(i))->run_id[0]) {
            stamp_memory_read_facts(topology_master(i));
            upkeep_tend(topology_master(i));
        }
}

static void give_back(struct node *node)
{
    if (is_stopped || facts_of(node)->is_replica)
        stamp_memory_given_back(node, false);
    else
        tidy_give_back(node);
}

void upkeep_start(void)
{
    stamp_memory_start(give_back);
}

void upkeep_stop(void)
{
    is_stopped = true;
}

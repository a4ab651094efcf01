/* census.c: counting a master's stamps. Outside a Cluster that is one call for each database. In a Cluster it
 * is a pass over thousands of slots, or over the keys where those are fewer, so upkeep.c asks for it rarely.
 */
#include "lcn/census.h"

#include "stamp/memory.h"
#include "upstream/facts.h"

#include <stdlib.h>
#include <utlist.h>

enum {
    FEW_KEYS = 20000, /* which SCAN goes through in less time than it takes to ask for every slot's hash */
    MOST_WAITERS = 2, /* upkeep.c's two reasons to count */
};

struct census {
    struct store *stores;
    struct pass *pass; /* NULL unless one is under way */
    struct stamp_totals before, counted;
    void (*waiters[MOST_WAITERS])(struct node *node, bool succeeded);
};

/* What one walk has found so far. */
struct tally {
    struct store *store;
    int64_t keys;
    uint64_t epoch;
    struct buffer hashes; /* struct stamps_hash */
};

static struct script census_script = {.source =
#include "lcn/census.lua.h"
};

static struct census *census_of(struct node *node)
{
    static const struct node_state_kind kind = {.size = sizeof(struct census)};
    return node_state(node, &kind);
}

struct store *census_stores(struct node *node)
{
    return census_of(node)->stores;
}

size_t census_find(const struct store *store, int slot)
{
    size_t at = 0;
    while (at < store->hash_count && store->hashes[at].slot < slot)
        at++;
    return at;
}

static struct walk *add_walk(struct pass *pass, struct node *node, int db)
{
    struct walk *walk = pass_add_walk(pass, NULL, db);
    walk->node = node;
    return walk;
}

struct walk *upkeep_walk(const struct pass_kind *kind, struct node *node, int db)
{
    return add_walk(pass_start(kind, NULL, false), node, db);
}

static int compare_stores(const struct store *a, const struct store *b)
{
    return a->db - b->db;
}

static struct store *store_of(struct node *node, int db)
{
    struct census *census = census_of(node);
    struct store *store;
    LL_SEARCH_SCALAR(census->stores, store, db, db);
    if (!store) {
        store = alloc_zeroed(sizeof *store);
        *store = (struct store){.node = node, .db = db};
        LL_INSERT_INORDER(census->stores, store, compare_stores);
    }
    return store;
}

static void read_hash(struct walk *walk, const redisReply *fields)
{
    struct stamps_hash hash = {.slot = topology_slot(value_bytes(value_at(fields, CENSUS_NAME))),
                               .loose = value_integer(value_at(fields, CENSUS_LOOSE)),
                               .entries = value_integer(value_at(fields, CENSUS_ENTRIES))};
    struct slice salt = value_bytes(value_at(fields, CENSUS_SALT));
    if (salt.size == SALT_SIZE)
        memcpy(hash.salt, salt.data, SALT_SIZE);
    buffer_append(&((struct tally *)walk->own)->hashes, (struct slice){(const char *)&hash, sizeof hash});
    struct stamp_totals *counted = &census_of(walk->node)->counted;
    counted->stamps += value_integer(value_at(fields, CENSUS_STAMPS));
    counted->loose += hash.loose;
    counted->bytes += value_integer(value_at(fields, CENSUS_BYTES));
}

static bool goes_by_keys(const struct walk *walk)
{
    return topology_is_cluster() && ((const struct tally *)walk->own)->keys <= FEW_KEYS;
}

static void on_counted(struct walk *walk, const redisReply *reply)
{
    const redisReply *hashes = value_at(reply, 1);
    for (size_t i = 0; i < value_count(hashes); i++)
        read_hash(walk, value_at(hashes, i));
    if (goes_by_keys(walk)) {
        walk->step.reached.cursor = value_integer(value_at(reply, 0));
        walk->step.reached.finished = walk->step.reached.cursor == 0;
    }
    walk_advance(walk);
}

static void name_next_hashes(struct walk *walk, struct words *words)
{
    int slot = walk->position.slot, end = topology_is_cluster() ? SLOT_COUNT : NO_SLOT + 1;
    for (int named = 0; slot < end && named < MOST_HASHES_A_STEP; slot++) {
        if (topology_node(slot) == walk->node) {
            words_add_own_key(words, OWN_STAMPS, slot);
            named++;
        }
    }
    walk->step.reached = (struct position){.slot = slot, .finished = slot == end};
}

static void step(struct walk *walk)
{
    struct control_call call = {.script = &census_script, .probe = true};
    if (goes_by_keys(walk)) {
        char *pattern = alloc_printf("%s:{*", own_key(OWN_STAMPS, NO_SLOT).text);
        words_add_integer(&call.words, walk->position.cursor);
        words_add_text(&call.words, pattern);
        free(pattern);
    } else {
        words_add_text(&call.words, "");
        name_next_hashes(walk, &call.words);
    }
    walk_send(walk, &call, on_counted);
}

static int compare_hashes(const void *a, const void *b)
{
    return ((const struct stamps_hash *)a)->slot - ((const struct stamps_hash *)b)->slot;
}

static void fill_store(struct store *store, const struct tally *tally)
{
    struct slice hashes = buffer_slice(&tally->hashes);
    free(store->hashes);
    store->hashes = (struct stamps_hash *)(void *)alloc_copy(hashes.data, hashes.size);
    store->hash_count = hashes.size / sizeof *store->hashes;
    qsort(store->hashes, store->hash_count, sizeof *store->hashes, compare_hashes);
    store->keys = tally->keys;
    store->epoch = tally->epoch;
    store->loose = store->entries = 0;
    for (size_t i = 0; i < store->hash_count; i++) {
        store->loose += store->hashes[i].loose;
        store->entries += store->hashes[i].entries;
    }
}

/* What this proxy has changed meanwhile stays added, and so may count twice until the next census. */
static void publish(struct node *node, const struct walk *walks)
{
    struct census *census = census_of(node);
    for (struct store *store = census->stores; store; store = store->next)
        fill_store(store, &(struct tally){0});
    for (const struct walk *walk = walks; walk; walk = walk->next)
        fill_store(((struct tally *)walk->own)->store, walk->own);
    struct stamp_totals counted = census->counted, before = census->before;
    stamp_memory_note_stamps(node, (struct stamp_totals){counted.stamps - before.stamps,
                                                         counted.loose - before.loose,
                                                         counted.bytes - before.bytes});
}

static void release(struct pass *pass)
{
    struct node *node = pass->walks->node;
    struct census *census = census_of(node);
    bool succeeded = !pass->error && !pass->stopping;
    if (succeeded)
        publish(node, pass->walks);
    for (struct walk *walk = pass->walks; walk; walk = walk->next)
        buffer_free(&((struct tally *)walk->own)->hashes);
    struct census ended = *census;
    *census = (struct census){.stores = ended.stores};
    for (size_t i = 0; i < MOST_WAITERS && ended.waiters[i]; i++)
        ended.waiters[i](node, succeeded);
}

static void add_database(struct pass *pass, struct node *node, struct database_facts database)
{
    struct tally *tally = add_walk(pass, node, database.db)->own;
    *tally = (struct tally){
        .store = store_of(node, database.db), .keys = database.keys, .epoch = topology_epoch()};
}

static void start(struct census *census, struct node *node)
{
    static const struct pass_kind kind = {.name = "census of stamps",
                                          .outcome = "counted",
                                          .is_upkeep = true,
                                          .only_looks = true,
                                          .walk_size = sizeof(struct tally),
                                          .step = step,
                                          .release = release};
    const struct server_facts *server = facts_of(node);
    census->pass = pass_start(&kind, NULL, false);
    census->before = stamp_memory_held(node);
    for (size_t i = 0; i < server->database_count; i++)
        add_database(census->pass, node, server->databases[i]);
    /* The list is up to a second old, and database 0 is where a burst most likely went. */
    if (server->database_count == 0 || server->databases[0].db != 0)
        add_database(census->pass, node, (struct database_facts){0});
}

void census_take(struct node *node, bool is_urgent, void (*then)(struct node *node, bool succeeded))
{
    struct census *census = census_of(node);
    if (!census->pass)
        start(census, node);
    census->waiters[census->waiters[0] && census->waiters[0] != then] = then;
    for (struct walk *walk = census->pass->walks; walk && is_urgent; walk = walk->next)
        walk->time_percent = 100;
}

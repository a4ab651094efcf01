#include "lcn/clearing.h"

#include "base/log.h"
#include "base/loop.h"
#include "lcn/scrub.h"
#include "upstream/facts.h"

#include <stdlib.h>
#include <sys/param.h>
#include <utlist.h>

enum {
    TICK_US = SECOND_US,
    /* A stamp that dies young may be dropped only after ten seconds, and measuring takes a few more. */
    SETTLED_AFTER_US = 20 * SECOND_US,

    FEW_STAMPS = 500, /* too few to matter before the next background sweep */
    SAMPLE_SIZE = 64,
    SAMPLE_BYTES = 64 * 1024,
    MANY_DEAD_PERCENT = 10,

    CHEAP_WALK_STAMPS = 20000,
    REST_A_STAMP_US = 1000, /* between full walks, which so take about 0.3% of Redis's time */
};

/* What is remembered of one database of one master. */
struct watch {
    struct node *node;
    int db;
    int64_t keys, stamps;
    int64_t changed_at_us, walked_at_us;
    bool sampling;
    struct scrub scrub;
    struct pace_account account; /* database 0's serves the whole node */
    struct watch *next;
};

static struct script sample_script = {.source =
#include "lcn/sample.lua.h"
};

static struct watch *watches;
static struct timer *timer;

static struct watch *watch_of(struct node *node, int db)
{
    struct watch *watch;
    LL_FOREACH (watches, watch)
        if (watch->node == node && watch->db == db)
            return watch;
    watch = alloc_zeroed(sizeof *watch);
    *watch =
        (struct watch){.node = node, .db = db, .changed_at_us = loop_now_us(), .walked_at_us = loop_now_us()};
    LL_PREPEND(watches, watch);
    return watch;
}

static void on_sampled(void *context, const redisReply *reply)
{
    struct watch *watch = context;
    watch->sampling = false;
    if (value_is_error(reply))
        log_warning("cannot sample the stamps on %s: %s", watch->node->name, reply->str);
    int64_t sampled = value_integer(value_at(reply, 0)), dead = value_integer(value_at(reply, 1));
    const struct stamp_store *store;
    LL_SEARCH_SCALAR(stamp_usage_stores(watch->node), store, db, watch->db);
    if (timer && store && dead > 0 && dead * 100 >= sampled * MANY_DEAD_PERCENT)
        scrub_start(&watch->scrub, store, &watch_of(watch->node, 0)->account);
}

/* Picks evenly spaced stamps from a random start, so that each hash is sampled in proportion to its size. */
static void sample(struct watch *watch, const struct stamp_store *store)
{
    int64_t size = MIN(SAMPLE_BYTES * store->stamps / MAX(store->bytes, 1) + 1, SAMPLE_SIZE);
    int64_t spacing = store->stamps / size, passed = random() % spacing;
    struct control_call call = {
        .script = &sample_script, .db = store->db, .node = store->node, .probe = true};
    for (size_t i = 0; i < store->hash_count; i++) {
        passed += store->hashes[i].count;
        if (passed >= spacing) {
            words_add_own_key(&call.words, OWN_STAMPS, store->hashes[i].slot);
            words_add_integer(&call.words, passed / spacing);
            passed %= spacing;
        }
    }
    watch->sampling = true;
    control_send(&call, on_sampled, watch);
}

static void check(const struct stamp_store *store)
{
    struct watch *watch = watch_of(store->node, store->db);
    if (watch->keys != store->keys || watch->stamps != store->stamps)
        watch->changed_at_us = loop_now_us();
    watch->keys = store->keys;
    watch->stamps = store->stamps;
    bool may_have_died =
        loop_now_us() < watch->changed_at_us + SETTLED_AFTER_US || store->stamps > store->keys;
    if (may_have_died && store->stamps > FEW_STAMPS && !watch->sampling && !watch->scrub.running)
        sample(watch, store);
}

static void on_tick(void *context)
{
    (void)context;
    timer_start(timer, TICK_US);
    if (!facts.known || facts.is_replica || facts.is_loading)
        return;
    for (size_t i = 0; i < topology_master_count(); i++)
        for (const struct stamp_store *store = stamp_usage_stores(topology_master(i)); store;
             store = store->next)
            check(store);
}

void clearing_start(void)
{
    timer = timer_new(on_tick, NULL);
    timer_start(timer, TICK_US / 4);
}

void clearing_stop(void)
{
    if (timer)
        timer_free(timer);
    timer = NULL;
    for (struct watch *watch = watches; watch; watch = watch->next)
        watch->scrub.stopping = true;
}

bool clearing_wants_full_walk(struct node *node, int db, int64_t stamp_count)
{
    struct watch *watch = watch_of(node, db);
    bool is_due = watch->walked_at_us < watch->changed_at_us + SETTLED_AFTER_US &&
                  loop_now_us() >= watch->walked_at_us + stamp_count * REST_A_STAMP_US;
    if (stamp_count > CHEAP_WALK_STAMPS && !is_due)
        return false;
    watch->walked_at_us = loop_now_us();
    return true;
}

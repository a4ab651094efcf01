#include "use/last_use.h"

#include "base/log.h"
#include "coord/shared.h"
#include "pass/walk.h"
#include "settings/settings.h"
#include "stamp/memory.h"
#include "upstream/errors.h"
#include "upstream/facts.h"
#include "use/idle_clock.h"
#include "use/look.h"
#include "use/replicas.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <utlist.h>

#define EXACT_AFTER_MS (INT64_C(150) * 86400000) /* well before the clock wraps */

enum {
    PERIODS_A_RULE = 16,
    FILTER_BUCKETS = 96 << 10, /* 6 MB */
    BUCKET_SIZE = 5,
    MOST_WAITING_BYTES = 4 << 20,
    SENDING_GAP_US = 2 * MILLISECOND_US,
    RETRY_US = 200 * MILLISECOND_US,
    PAUSE_FACTOR = 4, /* so recording takes at most a fifth of a master's time */
    /* A break may come this long after the next pass was due, or a quarter of a short rule's duration. */
    LONGEST_GRACE_MS = 15 * 60000,
    SHORTEST_GRACE_MS = 3000,
};

static struct script record_script = {.source =
#include "use/record.lua.h"
};

/* Keys that need no record until a time, by 64 bits of a salted hash. It may forget one at any moment. */
struct bucket {
    uint64_t fingerprints[BUCKET_SIZE];
    uint32_t until_s[BUCKET_SIZE];
};

/* The reads that wait to be recorded in one database of one master. */
struct queue {
    struct node *master;
    int db;
    struct batch keys;
    size_t sent; /* how many of them the last call took */
    int64_t sent_us;
    struct timer *pause; /* runs while no call is on its way */
    struct queue *prev, *next;
};

/* What the pass has found out about one database. */
struct database_copy {
    int db;
    int64_t whole_from_ms;
    struct database_copy *next;
};

struct copying {
    int64_t began_ms, shortest_rule_ms;
    struct database_copy *databases;
    loop_callback done;
    void *context;
};

static struct use_rules rules;
static int64_t longest_rule_ms;

static struct bucket *filter; /* NULL until a key is read under a rule */
static uint64_t salt;

static struct queue *queues;
static size_t waiting_bytes;
static bool is_stopping;

static struct {
    uint64_t recorded, without_room;
} counts;

/* FNV-1a, and then a mix that spreads its last bytes over all bits. */
static uint64_t hash_of(struct slice key, uint64_t seed)
{
    uint64_t hash = seed ^ UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < key.size; i++)
        hash = (hash ^ (uint8_t)key.data[i]) * UINT64_C(0x100000001b3);
    hash = (hash ^ hash >> 32) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 29;
}

static int64_t period_ms_of(int64_t rule_ms)
{
    return MAX(rule_ms / PERIODS_A_RULE / 1000, 1) * 1000;
}

/* The end of the key's period that holds this time. */
static int64_t rounded_up(struct slice key, int64_t time_ms, int64_t rule_ms)
{
    int64_t period_ms = period_ms_of(rule_ms);
    int64_t phase_ms = (int64_t)(hash_of(key, 0) % (uint64_t)(period_ms / 1000)) * 1000;
    return (time_ms - phase_ms + period_ms - 1) / period_ms * period_ms + phase_ms;
}

static void add_record(struct batch *keys, struct slice key, int64_t time_ms, bool exactly)
{
    char *text = alloc_printf("%s%" PRId64, exactly ? "=" : "", time_ms);
    batch_add_with_detail(keys, key, slice_of(text));
    free(text);
}

static void count_records(struct node *master, size_t sent, const redisReply *reply)
{
    int64_t without_room = value_integer(value_at(reply, 0));
    counts.recorded += sent - (uint64_t)without_room;
    counts.without_room += (uint64_t)without_room;
    stamp_memory_note_growth(master, ((int64_t)sent - without_room) * PACKED_STAMP_BYTES);
}

/* Reads through the proxy */

static void forget_all(void)
{
    free(filter);
    filter = NULL;
}

static size_t bytes_of(struct slice key)
{
    return 2 * sizeof(struct row) + key.size + 64;
}

static void send_records(void *context);

/* False if there is no room. */
static bool enqueue(int db, struct slice key, struct slice time)
{
    if (waiting_bytes + bytes_of(key) > MOST_WAITING_BYTES)
        return false;
    struct node *master = topology_node(topology_slot(key));
    struct queue *queue = queues;
    while (queue && (queue->master != master || queue->db != db))
        queue = queue->next;
    if (!queue) {
        queue = alloc_zeroed(sizeof *queue);
        *queue = (struct queue){master, db, .pause = timer_new(send_records, queue)};
        DL_APPEND(queues, queue);
        timer_start(queue->pause, SENDING_GAP_US);
    }
    batch_add_with_detail(&queue->keys, key, time);
    waiting_bytes += bytes_of(key);
    return true;
}

static bool enqueue_at(int db, struct slice key, int64_t time_ms)
{
    char text[sizeof "-9223372036854775808"];
    return enqueue(db, key, (struct slice){text, (size_t)snprintf(text, sizeof text, "%" PRId64, time_ms)});
}

/* A failover is just when records matter, so they go again to whichever master has their keys by then. */
static void on_recorded(void *context, const redisReply *reply)
{
    struct queue *queue = context;
    bool has_failed = value_is_error(reply) || value_integer(value_at(reply, 1)) > 0;
    bool may_pass = !value_is_error(reply) || error_kind_of(value_bytes(reply)) == ERROR_PASSING;
    if (!value_is_error(reply))
        count_records(queue->master, queue->sent, reply);
    bool is_lost = has_failed && (!may_pass || is_stopping);
    for (size_t i = 0; i < queue->sent; i++) {
        struct row row = queue->keys.at[i];
        waiting_bytes -= bytes_of(row.key);
        is_lost |= has_failed && !is_lost && !enqueue(queue->db, row.key, row.detail);
    }
    if (is_lost)
        forget_all();
    batch_drop_first(&queue->keys, queue->sent);
    int64_t pause_us =
        has_failed ? RETRY_US : MIN(PAUSE_FACTOR * (clock_now_us() - queue->sent_us), RETRY_US);
    timer_start(queue->pause, is_stopping ? 0 : pause_us);
}

static void send_records(void *context)
{
    struct queue *queue = context;
    if (queue->keys.count == 0) {
        DL_DELETE(queues, queue);
        timer_free(queue->pause);
        batch_free(&queue->keys);
        free(queue);
        return;
    }
    struct control_call call = {&record_script, queue->db, queue->master, .slot = NO_SLOT};
    stamp_memory_add_term(&call.words, queue->master);
    batch_encode(&queue->keys, &call.words);
    queue->sent = batch_step_count(&queue->keys);
    queue->sent_us = clock_now_us();
    control_send(&call, on_recorded, queue);
}

/* A read that finds the queue full is not remembered, so the key's next read tries again. Its clock has the
 * read meanwhile, and the next pass copies that. */
void last_use_note(int db, struct slice key)
{
    if (longest_rule_ms == 0 || waiting_bytes > MOST_WAITING_BYTES - bytes_of(SLICE("")) * 2)
        return;
    if (!filter)
        filter = alloc_zeroed(FILTER_BUCKETS * sizeof *filter);
    uint64_t fingerprint = hash_of(key, salt + (uint64_t)db * UINT64_C(0x9e3779b97f4a7c15));
    struct bucket *bucket = &filter[fingerprint % FILTER_BUCKETS];
    int64_t now_ms = shared_now_ms();
    size_t place = 0;
    for (size_t i = 0; i < BUCKET_SIZE; i++) {
        if (bucket->fingerprints[i] == fingerprint && now_ms < (int64_t)bucket->until_s[i] * 1000)
            return;
        place = bucket->until_s[i] < bucket->until_s[place] ? i : place;
    }
    int64_t rule_ms = rules.unused_for_ms(db, key);
    int64_t until_ms = rounded_up(key, now_ms + 1, rule_ms);
    if (rule_ms > 0 && !enqueue_at(db, key, until_ms))
        return;
    bucket->fingerprints[place] = fingerprint;
    bucket->until_s[place] = (uint32_t)(until_ms / 1000);
}

bool last_use_record(int db, struct slice key)
{
    return enqueue_at(db, key, shared_now_ms());
}

bool last_use_is_idle(void)
{
    is_stopping = true;
    return !queues;
}

void last_use_follow_servers(void)
{
    static int64_t known_ms;
    int64_t latest_ms = 0;
    for (size_t i = 0; i < topology_master_count(); i++)
        latest_ms = MAX(latest_ms, idle_clock_broken_at_ms(topology_master(i)));
    if (latest_ms != known_ms)
        forget_all();
    known_ms = latest_ms;
}

/* The pass. Each step: list keys -> the master's clock -> the replicas' clocks -> store what is later. */

static struct copying *copying_of(const struct walk *walk)
{
    return walk->pass->state;
}

static void add_memory_term(const struct walk *walk, struct words *words)
{
    stamp_memory_add_term(words, walk->node);
}

static void on_stored(struct walk *walk, const redisReply *reply)
{
    count_records(walk->node, batch_step_count(&walk->step.keys), reply);
    walk->pass->skipped += value_integer(value_at(reply, 1));
}

/* A time that is still rounded when the key is long unused gives way to the exact one, since only that tells
 * a clock which has wrapped from a new use. */
static void add_if_news(struct batch *news, const struct row *row, int64_t rule_ms, int64_t now_ms)
{
    int64_t period_ms = period_ms_of(rule_ms), age_ms = now_ms - row->used_ms;
    if (row->used_ms > row->recorded_ms)
        add_record(news, row->key,
                   age_ms < period_ms ? rounded_up(row->key, row->used_ms, rule_ms) : row->used_ms, false);
    else if (row->used_ms < row->recorded_ms && row->recorded_ms - row->used_ms <= period_ms &&
             age_ms > EXACT_AFTER_MS)
        add_record(news, row->key, row->used_ms, true);
}

static void on_replicas_asked(void *context)
{
    static const struct stage storing = {&record_script, .writes = true, .add_terms = add_memory_term,
                                         .read = on_stored, .then = walk_advance};
    struct walk *walk = context;
    struct copying *copying = copying_of(walk);
    if (replicas_problem(walk->node))
        walk->pass->cut_short = "could not ask a replica";
    for (size_t i = 0; i < walk->step.carried.count; i++) {
        const struct row *row = &walk->step.carried.at[i];
        int64_t rule_ms = rules.unused_for_ms(walk->db, row->key);
        rule_ms = rule_ms > 0 ? rule_ms : longest_rule_ms;
        copying->shortest_rule_ms = MIN(copying->shortest_rule_ms, rule_ms);
        /* A first record vouches for all clocks, so it needs them all. */
        if (row->recorded_ms > 0 || !replicas_problem(walk->node))
            add_if_news(&walk->step.keys, row, rule_ms, shared_now_ms());
    }
    stage_run(walk, &storing, &walk->step.keys);
}

static void ask_replicas(struct walk *walk)
{
    replicas_ask(walk->node, walk->db, &walk->step.carried, READ_TO_COPY, on_replicas_asked, walk);
}

static void on_master_asked(struct walk *walk, const redisReply *reply)
{
    for (size_t i = 0; 2 * i < value_count(reply); i++) {
        int64_t used_ms = value_integer(value_at(reply, 2 * i));
        if (used_ms < 0)
            continue;
        struct row *row = batch_add(&walk->step.carried, walk->step.keys.at[i].key);
        row->used_ms = used_ms;
        row->recorded_ms = value_integer(value_at(reply, 2 * i + 1));
    }
}

static void note_whole_from(struct copying *copying, int db, struct node *server)
{
    struct database_copy *copy;
    LL_SEARCH_SCALAR(copying->databases, copy, db, db);
    if (!copy) {
        copy = alloc_zeroed(sizeof *copy);
        copy->db = db;
        LL_PREPEND(copying->databases, copy);
    }
    copy->whole_from_ms = MAX(copy->whole_from_ms, idle_clock_copies_whole_from_ms(server, db));
}

/* A key that has a record keeps it up to date even when its rule has gone, since any sweep believes it. */
static void ask_master(struct walk *walk)
{
    static const struct stage asking = {&survey_script, .read = on_master_asked, .then = ask_replicas};
    struct use_terms terms = idle_clock_terms_for_copying(walk->node, walk->db);
    note_whole_from(copying_of(walk), walk->db, walk->node);
    for (size_t i = 0; i < replicas_count(walk->node); i++)
        note_whole_from(copying_of(walk), walk->db, replicas_at(walk->node, i));
    for (size_t i = 0; i < walk->step.keys.count; i++) {
        struct row *row = &walk->step.keys.at[i];
        row->limits.use = terms;
        row->detail = slice_copy(rules.unused_for_ms(walk->db, row->key) > 0 ? SLICE("1") : SLICE("0"));
    }
    batch_sort(&walk->step.keys);
    stage_run(walk, &asking, &walk->step.keys);
}

static void on_looked(void *context, const char *error)
{
    struct walk *walk = context;
    if (error) {
        walk_fail(walk, error);
    } else if (longest_rule_ms == 0 || !idle_clock_runs()) {
        walk->pass->cut_short = "lost its rules or the idle times";
        walk_end(walk);
    } else {
        walk_list_keys(walk, ask_master);
    }
}

static void step(struct walk *walk)
{
    look_at(walk->node, LOOK_AT_REPLICAS, on_looked, walk);
}

static void note_copies(const struct pass *pass)
{
    const struct copying *copying = pass->state;
    int64_t took_ms = (clock_now_us() - pass->started_us) / MILLISECOND_US;
    int64_t grace_ms = MIN(MAX(copying->shortest_rule_ms / 4, SHORTEST_GRACE_MS), LONGEST_GRACE_MS);
    /* Until the next one has ended: the rest of this one, the interval, a sweep of like length, and itself.
     */
    int64_t bridges_ms = 3 * took_ms + settings->sweep_interval_ms + grace_ms;
    for (const struct database_copy *copy = copying->databases; copy; copy = copy->next)
        idle_clock_note_copy(copy->db,
                             (struct clock_copy){copying->began_ms, copy->whole_from_ms, bridges_ms});
}

static void release(struct pass *pass)
{
    struct copying *copying = pass->state;
    if (pass->error && !pass->stopping)
        log_warning("cannot store the keys' last uses: %s", pass->error);
    if (!pass->error && !pass->stopping && !pass->cut_short && pass->skipped + pass->slots_skipped == 0)
        note_copies(pass);
    struct database_copy *copy, *next;
    LL_FOREACH_SAFE (copying->databases, copy, next)
        free(copy);
    copying->done(copying->context);
}

void last_use_pass(loop_callback done, void *context)
{
    static const struct pass_kind kind = {.name = "storing last uses",
                                          .outcome = "stored",
                                          .is_upkeep = true,
                                          .state_size = sizeof(struct copying),
                                          .step = step,
                                          .release = release};
    if (longest_rule_ms == 0 || !idle_clock_runs() || facts.is_replica) {
        done(context);
        return;
    }
    struct pass *pass = pass_start(&kind, NULL, false);
    *(struct copying *)pass->state = (struct copying){shared_now_ms(), INT64_MAX, NULL, done, context};
    pass_walk_all_databases(pass);
}

/* The rules */

void last_use_start(void)
{
    arc4random_buf(&salt, sizeof salt);
}

void last_use_follow_rules(struct use_rules followed)
{
    rules = followed;
    longest_rule_ms = rules.longest_unused_for_ms();
    forget_all();
}

int64_t last_use_longest_rule_ms(void)
{
    return longest_rule_ms;
}

void last_use_list_metrics(const struct metrics_report *report)
{
    COUNTER("last_uses_stored", counts.recorded, "Last uses of keys that were sent to Redis.");
    COUNTER("last_uses_withheld", counts.without_room,
            "Last uses that found no room; after a restart or a failover their keys wait.");
}

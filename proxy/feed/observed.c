#include "feed/observed.h"

#include "base/gather.h"
#include "base/log.h"
#include "feed/feed.h"
#include "feed/registry.h"
#include "feed/stats.h"
#include "pass/batch.h"
#include "stamp/stamp.h"

#include <stdlib.h>
#include <uthash.h>
#include <utlist.h>

enum {
    FULL_ROUND = 10 * BATCH_STEP_SIZE, /* keys */
    FULL_QUEUE = 64 << 20,             /* bytes */
    GATHER_US = 5 * MILLISECOND_US,    /* so that a trickle of changes does not cost three scripts each */
    PAUSE_AFTER_FAILURE_US = 200 * MILLISECOND_US,
};

struct key {
    uint64_t sequence;
    int slot;
    bool is_found;
    UT_hash_handle hh;
    size_t size;
    char name[];
};

/* The keys of a round that one script looks for. */
struct lookup {
    struct node *node;
    struct key *keys[BATCH_STEP_SIZE];
    size_t count;
    struct lookup *next;
};

struct find {
    struct stamp_ticket ticket;
    struct key *key;
    int db;
};

struct waiter {
    uint64_t sequence; /* of the last key that it waits for */
    observed_done done;
    void *context;
    struct waiter *next;
};

static struct key *queue; /* a set, in order of arrival */
static size_t queue_bytes;
static uint64_t last_sequence;
static struct lookup *lookups;
static struct gather round_gather;
static char *round_error;
static bool is_scheduled;
static struct waiter *waiters;

static struct slice name_of(const struct key *key)
{
    return (struct slice){key->name, key->size};
}

static void arrive(void *context, const char *error)
{
    (void)context;
    if (error && !round_error)
        round_error = alloc_copy(error, strlen(error));
    gather_arrive(&round_gather);
}

static void record(const struct key *key, int db)
{
    if (feed_ignores(db))
        return;
    struct buffer name = {0};
    resp_bulk(&name, name_of(key));
    gather_expect(&round_gather);
    feed_record(db, key->slot, buffer_slice(&name), arrive, NULL);
    buffer_free(&name);
}

static void on_stamped(struct stamp_ticket *ticket, const char *error)
{
    struct find *find = CONTAINER_OF(ticket, struct find, ticket);
    if (!error)
        record(find->key, find->db);
    arrive(NULL, error);
    stamp_release(ticket);
    free(find);
}

static void on_located(void *context, const redisReply *reply)
{
    struct lookup *lookup = context;
    for (size_t i = 0; i < value_count(reply); i += 2) {
        struct find *find = alloc_zeroed(sizeof *find);
        find->db = (int)value_integer(value_at(reply, i));
        find->key = lookup->keys[value_integer(value_at(reply, i + 1))];
        find->key->is_found = true;
        struct slice name = name_of(find->key);
        gather_expect(&round_gather);
        stamp_ahead(&find->ticket, find->db, find->key->slot, (struct args){&name, 1}, on_stamped);
    }
    /* A key that is gone and had no stamp may have been in any database. */
    for (size_t i = 0; i < lookup->count && !value_is_error(reply); i++)
        for (size_t feed = 0; feed < registry.feed_count && !lookup->keys[i]->is_found; feed++)
            record(lookup->keys[i], registry.feeds[feed].db);
    arrive(NULL, value_is_error(reply) ? reply->str : NULL);
}

static void send_lookup(struct lookup *lookup)
{
    static struct script script = {.source =
#include "feed/locate.lua.h"
    };
    struct control_call call = {.script = &script, .node = lookup->node, .probe = true};
    for (size_t i = 0; i < lookup->count; i++) {
        words_add_text(&call.words, own_key(OWN_STAMPS, lookup->keys[i]->slot).text);
        words_add(&call.words, name_of(lookup->keys[i]));
    }
    gather_expect(&round_gather);
    control_send(&call, on_located, lookup);
}

static void add_to_lookup(struct key *key)
{
    struct node *node = topology_node(key->slot);
    struct lookup *lookup = lookups;
    while (lookup && (lookup->node != node || lookup->count == BATCH_STEP_SIZE))
        lookup = lookup->next;
    if (!lookup) {
        lookup = alloc_zeroed(sizeof *lookup);
        lookup->node = node;
        LL_PREPEND(lookups, lookup);
    }
    lookup->keys[lookup->count++] = key;
}

/* Rounds */

static void enqueue(struct slice name)
{
    struct key *key;
    HASH_FIND(hh, queue, name.data, name.size, key);
    if (key)
        return;
    key = alloc_zeroed(sizeof *key + name.size);
    *key = (struct key){.sequence = ++last_sequence, .slot = topology_slot(name), .size = name.size};
    memcpy(key->name, name.data, name.size);
    HASH_ADD_KEYPTR(hh, queue, key->name, key->size, key);
    queue_bytes += sizeof *key + name.size;
}

static void start_round(void *context);

static void schedule(int64_t delay_us)
{
    if (is_scheduled || !queue || gather_is_waiting(&round_gather))
        return;
    is_scheduled = true;
    loop_after(delay_us, start_round, NULL);
}

static void end_round(struct gather *gather)
{
    (void)gather;
    char *error = round_error;
    round_error = NULL;
    if (error)
        log_warning("observed keys could not be stamped, and will be tried again: %s", error);
    while (lookups) {
        struct lookup *lookup = lookups;
        lookups = lookup->next;
        for (size_t i = 0; i < lookup->count; i++) {
            if (error)
                enqueue(name_of(lookup->keys[i]));
            free(lookup->keys[i]);
        }
        free(lookup);
    }
    schedule(error ? PAUSE_AFTER_FAILURE_US : waiters || HASH_COUNT(queue) >= FULL_ROUND ? 0 : GATHER_US);
    struct waiter *ready = NULL, *waiter, *next;
    LL_FOREACH_SAFE (waiters, waiter, next) {
        if (error || !queue || queue->sequence > waiter->sequence) {
            LL_DELETE(waiters, waiter);
            LL_APPEND(ready, waiter);
        }
    }
    LL_FOREACH_SAFE (ready, waiter, next) {
        waiter->done(waiter->context, error);
        free(waiter);
    }
    free(error);
}

static void start_round(void *context)
{
    (void)context;
    is_scheduled = false;
    for (int count = 0; queue && count < FULL_ROUND; count++) {
        struct key *key = queue;
        HASH_DEL(queue, key);
        queue_bytes -= sizeof *key + key->size;
        add_to_lookup(key);
    }
    gather_begin(&round_gather, end_round);
    for (struct lookup *lookup = lookups; lookup; lookup = lookup->next)
        send_lookup(lookup);
    gather_end(&round_gather);
}

bool observed_add(struct slice key)
{
    if (queue_bytes > FULL_QUEUE)
        return false;
    changes_stats.observed_keys++;
    enqueue(key);
    schedule(GATHER_US);
    return true;
}

void observed_flush(observed_done done, void *context)
{
    if (!queue && !gather_is_waiting(&round_gather)) {
        done(context, NULL);
        return;
    }
    struct waiter *waiter = alloc_zeroed(sizeof *waiter);
    *waiter = (struct waiter){.sequence = last_sequence, .done = done, .context = context};
    LL_APPEND(waiters, waiter);
}

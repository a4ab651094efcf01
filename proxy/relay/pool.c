#include "relay/pool.h"

#include "base/stats.h"
#include "relay/access.h"
#include "settings/settings.h"

#include <utlist.h>

enum {
    /* A link that is silent for this long is stuck behind a slow script or a paused write. */
    STALLED_AFTER_US = 100 * MILLISECOND_US,
    MOST_STALLED = 4,
    UNUSED_FOR_US = 10 * SECOND_US,
    PROBE_EVERY_US = 5 * SECOND_US,
    UPKEEP_US = 200 * MILLISECOND_US,
};

static struct pool *pools;
static void (*on_lost)(struct pool_link *link, const struct link_failure *failure);
static bool (*on_pushed)(struct pool_link *link, struct slice frame);

/* Links */

static void move_to(struct pool_link *link, struct pool_link **list)
{
    if (link->list)
        DL_DELETE(*link->list, link);
    link->list = list;
    if (list)
        DL_PREPEND(*list, link);
}

static void set_holder(struct pool_link *link, struct client *holder)
{
    stats.private_connections += (holder ? 1 : 0) - (link->holder ? 1 : 0);
    link->holder = holder;
    link->link->is_private = holder != NULL;
    link->returned_us = loop_now_us();
}

static void release_link(struct chore *chore)
{
    free(CONTAINER_OF(chore, struct pool_link, release));
}

static void closed(struct link *closing, const struct link_failure *failure)
{
    struct pool_link *link = closing->owner;
    move_to(link, NULL);
    if (closing->first && failure->refusal.size == 0)
        topology_doubt();
    if (link->holder)
        on_lost(link, failure);
    set_holder(link, NULL);
    loop_defer(&link->release, PHASE_FREE);
}

static bool pushed(struct link *from, struct slice frame)
{
    struct pool_link *link = from->owner;
    return link->holder && on_pushed(link, frame);
}

static void write_hello(struct credentials credentials, int protocol, struct buffer *out)
{
    struct words hello = WORDS("HELLO");
    words_add_integer(&hello, protocol);
    if (credentials.user.data) {
        words_add_text(&hello, "AUTH");
        words_add(&hello, credentials.user);
        words_add(&hello, credentials.password);
    }
    words_finish(&hello, out);
}

static void write_select(int db, struct buffer *out)
{
    if (db == 0)
        return;
    struct words select = WORDS("SELECT");
    words_add_integer(&select, db);
    words_finish(&select, out);
}

/* A client may have selected its database before it signed in as a user who may not, so the proxy's user does
 * the selecting. That grants nothing: each client's own SELECT is still put to Redis. */
static void write_greeting(const struct pool *pool, struct buffer *out)
{
    bool selects_as_proxy = pool->db != 0 && pool->credentials.user.data && !pool->trusted;
    if (selects_as_proxy) {
        own_encode_auth(settings->upstream.user, settings->upstream.password, out);
        write_select(pool->db, out);
    }
    write_hello(pool->credentials, pool->protocol, out);
    if (!selects_as_proxy)
        write_select(pool->db, out);
}

static struct pool_link *open_link(struct pool *pool, struct node *node, struct pool_link **list)
{
    static const struct link_handlers handlers = {closed, pushed};
    struct pool_link *link = alloc_zeroed(sizeof *link);
    struct buffer greeting = {0};
    write_greeting(pool, &greeting);
    link->link = link_open(node, &greeting, &handlers, link);
    link->release.run = release_link;
    move_to(link, list);
    return link;
}

static struct pool_link *find_link(struct pool_link *list, const struct node *node)
{
    while (list && list->link->node != node)
        list = list->next;
    return list;
}

static bool should_be_bypassed(const struct pool *pool, const struct link *link)
{
    if (!link->first || link->state != LINK_READY || loop_now_us() - link->active_us < STALLED_AFTER_US)
        return false;
    int stalled = 0;
    for (const struct pool_link *other = pool->retired; other; other = other->next)
        stalled += other->link->node == link->node && !other->link->stream.paused;
    return stalled < MOST_STALLED;
}

struct pool_link *pool_shared_link(struct pool *pool, struct node *node, enum sharing_kind kind)
{
    struct pool_link *link = find_link(pool->shared[kind], node);
    if (link && !should_be_bypassed(pool, link->link))
        return link;
    if (link)
        pool_retire(pool, link);
    return open_link(pool, node, &pool->shared[kind]);
}

void pool_retire(struct pool *pool, struct pool_link *link)
{
    if (link->list == &pool->shared[SHARING_PROMPT] || link->list == &pool->shared[SHARING_SLOW])
        move_to(link, &pool->retired);
}

struct pool_link *pool_lend(struct pool *pool, struct node *node, struct client *holder,
                            struct pool_link **list)
{
    struct pool_link *link = find_link(pool->spares, node);
    if (link)
        move_to(link, list);
    else
        link = open_link(pool, node, list);
    set_holder(link, holder);
    /* With one link in reserve, a blocking command is not overtaken while it waits for a connection, and
     * MULTI finds one even when a busy Redis refuses the SELECT of a new one. */
    if (!find_link(pool->spares, node))
        open_link(pool, node, &pool->spares)->returned_us = loop_now_us();
    return link;
}

void pool_take_back(struct pool *pool, struct pool_link *link)
{
    set_holder(link, NULL);
    if (link->spoilt) {
        link_close(link->link, "its client is done with it");
        return;
    }
    if (link->named)
        link_send_ignored(link->link, CLEAR_NAME);
    link->named = link->link->patient = link->link->expects_pushes = false;
    stream_pause(&link->link->stream, false);
    move_to(link, &pool->spares);
}

/* Pools */

static void on_probe(void *context, enum access_verdict verdict, const char *refusal)
{
    (void)refusal;
    struct pool *pool = context;
    pool->probes_refused += verdict != ACCESS_ALLOWED;
    if (--pool->probes_open == 0)
        pool->may_stamp = pool->probes_refused == 0;
    pool_release(pool);
}

static void probe(struct pool *pool)
{
    if (pool->trusted || pool->probes_open > 0)
        return;
    struct own_key_name stamps = own_key(OWN_STAMPS, topology_is_cluster() ? 0 : NO_SLOT);
    struct words probes[] = {WORDS("EVAL", "", "1", stamps.text), WORDS("HINCRBY", stamps.text, "", "1"),
                             WORDS("HSET", stamps.text, "", ""),  WORDS("HDEL", stamps.text, ""),
                             WORDS("EXISTS", stamps.text),        WORDS("TIME")};
    pool->probed_us = loop_now_us();
    pool->probes_open = COUNT_OF(probes);
    pool->probes_refused = 0;
    for (size_t i = 0; i < COUNT_OF(probes); i++)
        access_ask(pool_user(pool), &probes[i], on_probe, pool_retain(pool));
}

void pool_doubt_rights(struct pool *pool)
{
    pool->may_stamp = pool->trusted;
    probe(pool);
}

static struct slice copy_if_given(struct slice slice)
{
    return slice.data ? slice_copy(slice) : slice;
}

struct pool *pool_get(struct credentials credentials, int db, int protocol)
{
    struct buffer key = {0};
    write_hello(credentials, protocol, &key);
    write_select(db, &key);
    struct pool *pool;
    HASH_FIND(hh, pools, key.block, buffer_size(&key), pool);
    if (pool) {
        buffer_free(&key);
        return pool_retain(pool);
    }
    pool = alloc_zeroed(sizeof *pool);
    *pool =
        (struct pool){.credentials = {copy_if_given(credentials.user), copy_if_given(credentials.password)},
                      .db = db,
                      .protocol = protocol,
                      .references = 1,
                      .key = key};
    pool->trusted = pool->may_stamp = slice_equal(pool_user(pool), slice_of(own_user()));
    HASH_ADD_KEYPTR(hh, pools, key.block, buffer_size(&key), pool);
    probe(pool);
    return pool;
}

struct pool *pool_retain(struct pool *pool)
{
    pool->references++;
    return pool;
}

void pool_release(struct pool *pool)
{
    pool->references--;
    pool->released_us = loop_now_us();
}

struct slice pool_user(const struct pool *pool)
{
    return pool->credentials.user.data ? pool->credentials.user : SLICE("default");
}

/* Upkeep */

static void close_idle(struct pool_link *list, int64_t idle_us)
{
    struct pool_link *link, *next;
    DL_FOREACH_SAFE (list, link, next)
        if (!link->link->first && loop_now_us() - link->returned_us >= idle_us)
            link_close(link->link, "it is not needed");
}

static void wind_down(struct pool *pool)
{
    for (int kind = 0; kind < SHARING_KINDS && loop_now_us() - pool->released_us >= UNUSED_FOR_US; kind++)
        close_idle(pool->shared[kind], 0);
    if (pool->shared[SHARING_PROMPT] || pool->shared[SHARING_SLOW] || pool->retired || pool->spares)
        return;
    HASH_DEL(pools, pool);
    free((char *)pool->credentials.user.data);
    free((char *)pool->credentials.password.data);
    buffer_free(&pool->key);
    free(pool);
}

static void upkeep(void *context)
{
    struct pool *pool, *next;
    HASH_ITER (hh, pools, pool, next) {
        if (pool->references > 0 && loop_now_us() - pool->probed_us >= PROBE_EVERY_US)
            probe(pool);
        close_idle(pool->retired, 0);
        /* The newest spare is the reserve. */
        close_idle(pool->spares && pool->references > 0 ? pool->spares->next : pool->spares, UNUSED_FOR_US);
        if (pool->references == 0)
            wind_down(pool);
    }
    loop_after(UPKEEP_US, upkeep, context);
}

void pools_start(void (*lost)(struct pool_link *link, const struct link_failure *failure),
                 bool (*push)(struct pool_link *link, struct slice frame))
{
    on_lost = lost;
    on_pushed = push;
    upkeep(NULL);
}

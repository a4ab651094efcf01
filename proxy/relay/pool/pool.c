#include "relay/pool/pool.h"

#include "base/identity.h"
#include "base/metrics.h"
#include "relay/core/handling.h"
#include "settings/settings.h"
#include "upstream/facts.h"

#include <stdlib.h>
#include <utlist.h>

enum {
    /* A connection that is silent for this long is stuck behind a slow script or a paused write. */
    STALLED_AFTER_US = 100 * MILLISECOND_US,
    MOST_STALLED = 4,
    FEWEST_KEPT = 4, /* of those that clients share, when Redis is at its maxclients */
    UNUSED_FOR_US = 10 * SECOND_US,
    CLOSING_TAKES_US = 10 * MILLISECOND_US,
    IDLE_AFTER_US = SECOND_US, /* while its session has clients */
};

static struct pool *pools;
/* All that no client holds, with the least recently used first to within a call of pools_tend. */
static struct pooled *unheld;
static size_t unheld_count;
static void (*on_lost)(struct pooled *pooled, const struct connection_failure *failure);
static bool (*on_pushed)(struct pooled *pooled, struct slice frame);

static struct pool *pool_of(struct session *session)
{
    if (!session->pool) {
        session->pool = alloc_zeroed(sizeof *session->pool);
        session->pool->session = session->pool->rights.session = session_retain(session);
        DL_APPEND(pools, session->pool);
    }
    return session->pool;
}

/* The pool's own reference is the one that is left when no client is. */
static bool has_clients(const struct pool *pool)
{
    return pool->session->references > 1;
}

struct known_rights *pool_rights(struct session *session)
{
    struct known_rights *rights = &pool_of(session)->rights;
    if (!rights->asked_us)
        acl_refresh(rights);
    return rights;
}

/* Moving a connection between lists. A dedicated one has a reference to its session; for the others their
 * pool has. */

static void leave_place(struct pooled *pooled)
{
    if (pooled->holder) {
        DL_DELETE(pooled->holder->dedicated, pooled);
        stats.private_connections--;
        session_release(pooled->session);
    } else {
        DL_DELETE(pooled->session->pool->lists[pooled->use], pooled);
        DL_DELETE2(unheld, pooled, prev_unheld, next_unheld);
        unheld_count--;
    }
    pooled->holder = NULL;
}

static void take_place(struct pooled *pooled, enum pooled_use use, struct client *holder)
{
    assert((use == POOLED_DEDICATED) == (holder != NULL));
    pooled->use = use;
    pooled->holder = holder;
    pooled->connection->is_dedicated = holder != NULL;
    pooled->used_us = loop_now_us();
    if (holder) {
        DL_PREPEND(holder->dedicated, pooled);
        stats.private_connections++;
        session_retain(pooled->session);
    } else {
        assert(pooled->dirt == 0);
        DL_PREPEND(pooled->session->pool->lists[use], pooled);
        DL_APPEND2(unheld, pooled, prev_unheld, next_unheld);
        unheld_count++;
    }
}

static void move(struct pooled *pooled, enum pooled_use use, struct client *holder)
{
    pool_of(pooled->session);
    leave_place(pooled);
    take_place(pooled, use, holder);
}

/* The cap on idle connections */

static bool is_idle(const struct pooled *pooled)
{
    return !pooled->connection->first &&
           (!has_clients(pooled->session->pool) || loop_now_us() - pooled->used_us >= IDLE_AFTER_US);
}

/* Other proxies and the operator need connections too. */
static size_t idle_cap(void)
{
    size_t cap = (size_t)settings->max_idle_connections, share = (size_t)facts.max_clients / 4;
    return share > 0 && share < cap ? share : cap;
}

static void close_idle_beyond_cap(void)
{
    if (unheld_count <= idle_cap())
        return;
    size_t idle = 0;
    struct pooled *pooled, *next;
    DL_FOREACH2 (unheld, pooled, next_unheld)
        idle += is_idle(pooled);
    DL_FOREACH_SAFE2 (unheld, pooled, next, next_unheld) {
        if (idle > idle_cap() && is_idle(pooled)) {
            connection_close(pooled->connection, "there are more idle ones than max-idle-connections");
            idle--;
        }
    }
}

bool pools_close_idle_after(struct slice reply)
{
    static int64_t closed_idle_us;
    if (!slice_starts_with(reply, SLICE("-ERR max number of clients")))
        return false;
    /* Connections that were opened together are refused together. */
    if (closed_idle_us && loop_now_us() - closed_idle_us < CLOSING_TAKES_US)
        return true;
    size_t closed = 0, wanted = (unheld_count + 1) / 2, newer = unheld_count;
    struct pooled *pooled, *next;
    DL_FOREACH_SAFE2 (unheld, pooled, next, next_unheld) {
        bool is_wanted =
            newer-- <= FEWEST_KEPT && pooled->use != POOLED_SPARE && has_clients(pooled->session->pool);
        if (closed < wanted && !pooled->connection->first && !is_wanted) {
            connection_close(pooled->connection, "Redis has reached its maxclients");
            closed++;
        }
    }
    closed_idle_us = closed > 0 ? loop_now_us() : 0;
    return closed > 0;
}

/* Opening and closing */

static void release(struct deferred_call *call)
{
    free(CONTAINER_OF(call, struct pooled, release));
}

static void closed(struct connection *connection, const struct connection_failure *failure)
{
    struct pooled *pooled = connection->owner;
    if (connection->first && failure->refusal.size == 0)
        topology_doubt();
    if (pooled->holder)
        on_lost(pooled, failure);
    leave_place(pooled);
    pooled->use = POOLED_RETIRED;
    pooled->session = NULL;
    loop_defer(&pooled->release, PHASE_FREE);
}

static bool pushed(struct connection *connection, struct slice frame)
{
    struct pooled *pooled = connection->owner;
    return pooled->holder && on_pushed(pooled, frame);
}

bool pools_have(const struct connection *connection)
{
    return connection->handlers->pushed == pushed;
}

static struct pooled *open_pooled(struct pool *pool, struct node *node, enum pooled_use use)
{
    static const struct connection_handlers handlers = {.closed = closed, .pushed = pushed};
    close_idle_beyond_cap();
    struct pooled *pooled = alloc_zeroed(sizeof *pooled);
    struct buffer greeting = {0};
    session_write_greeting(pool->session, &greeting);
    pooled->connection = connection_open(node, &greeting, &handlers, pooled);
    pooled->session = pool->session;
    pooled->release.run = release;
    take_place(pooled, use, NULL);
    return pooled;
}

static struct pooled *find(const struct pool *pool, enum pooled_use use, const struct node *node)
{
    struct pooled *pooled = pool->lists[use];
    while (pooled && pooled->connection->node != node)
        pooled = pooled->next;
    return pooled;
}

/* Sharing */

static bool should_be_bypassed(const struct pool *pool, const struct connection *connection)
{
    if (!connection->first || connection->state != CONNECTION_READY ||
        loop_now_us() - connection->active_us < STALLED_AFTER_US)
        return false;
    int stalled = 0;
    for (const struct pooled *other = pool->lists[POOLED_RETIRED]; other; other = other->next)
        stalled += other->connection->node == connection->node && !other->connection->stream.paused;
    return stalled < MOST_STALLED;
}

struct pooled *pool_shared(struct session *session, struct node *node, enum pooled_use use)
{
    struct pool *pool = pool_of(session);
    struct pooled *pooled = find(pool, use, node);
    if (pooled && !should_be_bypassed(pool, pooled->connection)) {
        pooled->used_us = loop_now_us();
        return pooled;
    }
    if (pooled)
        pool_retire(pooled);
    return open_pooled(pool, node, use);
}

void pool_retire(struct pooled *pooled)
{
    if (pooled->use == POOLED_SHARED || pooled->use == POOLED_SHARED_SLOW)
        move(pooled, POOLED_RETIRED, NULL);
}

/* Lending */

struct pooled *pool_lend(struct session *session, struct node *node, struct client *holder)
{
    struct pool *pool = pool_of(session);
    struct pooled *pooled = find(pool, POOLED_SPARE, node);
    if (!pooled)
        pooled = open_pooled(pool, node, POOLED_SPARE);
    move(pooled, POOLED_DEDICATED, holder);
    /* With one connection in reserve, a blocking command is not overtaken while it waits for a connection,
     * and MULTI finds one even when a busy Redis refuses the SELECT of a new one. */
    if (!find(pool, POOLED_SPARE, node))
        open_pooled(pool, node, POOLED_SPARE);
    return pooled;
}

/* By HELLO, which no ACL can forbid. */
void pooled_restore_name(struct pooled *pooled)
{
    pooled->named = false;
    if (pooled->connection->state == CONNECTION_CLOSED)
        return;
    struct words words =
        WORDS("HELLO", pooled->session->protocol == 3 ? "3" : "2", "SETNAME", identity_connection_name());
    struct buffer hello = {0};
    words_finish(&words, &hello);
    connection_send_ignored(pooled->connection, buffer_slice(&hello));
    buffer_free(&hello);
}

void pool_take_back(struct pooled *pooled)
{
    struct connection *connection = pooled->connection;
    if (pooled->dirt) {
        pooled->dirt = 0;
        move(pooled, POOLED_RETIRED, NULL); /* so that its holder is not told of a loss */
        connection_close(connection, "its client is done with it");
        return;
    }
    if (pooled->named)
        pooled_restore_name(pooled);
    connection->is_blocking = connection->expects_pushes = false;
    stream_pause(&connection->stream, false);
    move(pooled, POOLED_SPARE, NULL);
}

void pooled_prove_session(struct pooled *pooled, struct session *session)
{
    assert(pooled->holder);
    session_retain(session);
    session_release(pooled->session);
    pooled->session = session;
    pooled->dirt &= ~(unsigned)HANDLING_SESSION;
}

/* Upkeep */

static void close_unused(struct pooled *list, int64_t unused_us)
{
    struct pooled *pooled, *next;
    DL_FOREACH_SAFE (list, pooled, next)
        if (!pooled->connection->first && loop_now_us() - pooled->used_us >= unused_us)
            connection_close(pooled->connection, "it is not needed");
}

static void wind_down(struct pool *pool)
{
    bool is_empty = true;
    for (int use = 0; use < POOLED_DEDICATED; use++) {
        close_unused(pool->lists[use], UNUSED_FOR_US);
        is_empty &= !pool->lists[use];
    }
    if (!is_empty)
        return;
    DL_DELETE(pools, pool);
    acl_free(&pool->rights);
    pool->session->pool = NULL;
    session_release(pool->session);
    free(pool);
}

static int compare_use(const struct pooled *a, const struct pooled *b)
{
    return (a->used_us > b->used_us) - (a->used_us < b->used_us);
}

void pools_tend(void)
{
    struct pool *pool, *next;
    DL_FOREACH_SAFE (pools, pool, next) {
        close_unused(pool->lists[POOLED_RETIRED], 0);
        if (!has_clients(pool)) {
            wind_down(pool);
            continue;
        }
        /* The newest spare is the reserve. */
        if (pool->lists[POOLED_SPARE])
            close_unused(pool->lists[POOLED_SPARE]->next, UNUSED_FOR_US);
        if (pool->rights.asked_us && !pool->session->trusted)
            acl_refresh(&pool->rights);
    }
    DL_SORT2(unheld, compare_use, prev_unheld, next_unheld);
    close_idle_beyond_cap();
}

void pools_start(void (*lost)(struct pooled *pooled, const struct connection_failure *failure),
                 bool (*push)(struct pooled *pooled, struct slice frame))
{
    on_lost = lost;
    on_pushed = push;
}

#include "feed/watch.h"

#include "base/log.h"
#include "feed/read.h"
#include "feed/registry.h"
#include "settings/settings.h"
#include "upstream/connection.h"

#include <stdlib.h>
#include <sys/param.h>
#include <utlist.h>

enum {
    LONGEST_BLOCK_MS = 5000,
    POLL_US = 5 * MILLISECOND_US,
    POLL_AFTER_FAILURE_US = SECOND_US,
    POLL_AFTER_REFUSAL_US = 60 * SECOND_US,
    CLOSE_UNUSED_US = 5 * SECOND_US,
};

/* Watches are never freed: there is one for each stream that was ever waited on. */
struct watch {
    int db;
    struct place after;
    bool is_asking;   /* whether something lies after that place */
    bool is_outdated; /* a reader waits at an earlier place, so the question is not to be repeated */
    int64_t asked_us, polls_until_us;
    struct connection *connection;
    struct exchange exchange;
    struct watch *next;
};

static struct watch *watches;
static struct watcher *watchers;

void watch_remove(struct watcher *watcher)
{
    DL_DELETE(watchers, watcher);
    watcher->prev = NULL;
}

static bool has_watchers(int db)
{
    struct watcher *watcher;
    DL_SEARCH_SCALAR(watchers, watcher, db, db);
    return watcher != NULL;
}

/* A reader that is woken asks Redis before it waits again, so it cannot rejoin the list meanwhile. */
static void wake_all(int db)
{
    struct watcher *watcher, *next;
    DL_FOREACH_SAFE (watchers, watcher, next) {
        if (watcher->db == db) {
            watch_remove(watcher);
            watcher->wake(watcher);
        }
    }
}

static void ask(void *context);

static void take_answer(struct watch *watch, bool has_news, int64_t pause_us)
{
    if (!has_news && !watch->is_outdated && has_watchers(watch->db)) {
        loop_after(pause_us, ask, watch);
        return;
    }
    watch->is_asking = watch->is_outdated = false;
    wake_all(watch->db);
}

/* An error is news too: each reader then meets it for itself. */
static void on_poll(void *context, const redisReply *reply)
{
    bool is_unchanged = value_count(reply) == 3 && value_integer(value_at(reply, 0)) == 0;
    take_answer(context, !is_unchanged, POLL_US);
}

static void on_reply(struct exchange *exchange, struct slice reply)
{
    struct watch *watch = CONTAINER_OF(exchange, struct watch, exchange);
    if (frame_is_error(reply)) {
        bool is_refusal = slice_starts_with(frame_text(reply), SLICE("NOPERM"));
        if (is_refusal && !watch->polls_until_us)
            log_warning("LCN CHANGES BLOCK polls Redis, because the proxy's user lacks +xread");
        watch->polls_until_us = loop_now_us() + (is_refusal ? POLL_AFTER_REFUSAL_US : POLL_AFTER_FAILURE_US);
    }
    take_answer(watch, !frame_is_error(reply) && !frame_is_null(reply), 0);
}

static void on_failure(struct exchange *exchange, const struct connection_failure *failure)
{
    (void)failure;
    struct watch *watch = CONTAINER_OF(exchange, struct watch, exchange);
    if (!watch->is_outdated)
        watch->polls_until_us = loop_now_us() + POLL_AFTER_FAILURE_US;
    take_answer(watch, false, 0);
}

static void on_closed(struct connection *connection, const struct connection_failure *failure)
{
    (void)failure;
    ((struct watch *)connection->owner)->connection = NULL;
}

static struct connection *connection_of(struct watch *watch)
{
    static const struct connection_handlers handlers = {.closed = on_closed};
    struct node *node = topology_node(watch->after.slot);
    if (watch->connection && watch->connection->node != node)
        connection_close(watch->connection, "its stream has moved");
    if (watch->connection)
        return watch->connection;
    struct buffer greeting = {0};
    control_encode_auth(settings->upstream.user, settings->upstream.password, &greeting);
    if (watch->db != 0) {
        struct words select = WORDS("SELECT");
        words_add_integer(&select, watch->db);
        words_finish(&select, &greeting);
    }
    return watch->connection = connection_open(node, &greeting, &handlers, watch);
}

static void ask(void *context)
{
    static const struct exchange_handlers handlers = {.replied = on_reply, .failed = on_failure};
    struct watch *watch = context;
    watch->is_asking = true;
    watch->asked_us = loop_now_us();
    if (watch->is_outdated || loop_now_us() < watch->polls_until_us) {
        feed_read_on(watch->db, &watch->after, 0, on_poll, watch);
        return;
    }
    /* Blocking for less than upstream-timeout lets that find a server that has gone silent. */
    int64_t timeout_ms = settings->upstream_timeout_ms;
    struct words words = WORDS("XREAD", "COUNT", "1", "BLOCK");
    words_add_integer(&words, timeout_ms > 0 ? MIN(timeout_ms / 2 + 1, LONGEST_BLOCK_MS) : LONGEST_BLOCK_MS);
    words_add_text(&words, "STREAMS");
    words_add_text(&words, own_key(OWN_CHANGES, watch->after.slot).text);
    place_add_id(&watch->after, &words);
    struct buffer command = {0};
    words_finish(&words, &command);
    watch->exchange = (struct exchange){.handlers = &handlers};
    connection_send(connection_of(watch), &watch->exchange, buffer_slice(&command));
    buffer_free(&command);
}

/* Ends the question that is out, which wakes the readers. */
static void outdate(struct watch *watch)
{
    watch->is_outdated = watch->is_asking;
    if (watch->connection)
        connection_close(watch->connection, "its question is outdated");
}

static void outdate_later(void *context)
{
    outdate(context);
}

static struct watch *watch_of(int db, int slot)
{
    struct watch *watch = watches;
    while (watch && (watch->db != db || watch->after.slot != slot))
        watch = watch->next;
    if (!watch) {
        watch = alloc_zeroed(sizeof *watch);
        *watch = (struct watch){.db = db, .after.slot = slot};
        LL_PREPEND(watches, watch);
    }
    return watch;
}

void watch_add(struct watcher *watcher, const struct cursor *cursor)
{
    DL_APPEND(watchers, watcher);
    for (size_t i = 0; i < cursor->count; i++) {
        struct watch *watch = watch_of(watcher->db, cursor->places[i].slot);
        if (!watch->is_asking) {
            watch->after = cursor->places[i];
            ask(watch);
        } else if (watch->after.offset > cursor->places[i].offset) {
            loop_after(0, outdate_later, watch);
        }
    }
}

static void on_registry_change(const struct registry *former)
{
    (void)former;
    for (struct watch *watch = watches; watch; watch = watch->next)
        outdate(watch);
}

static void close_unused(void *context)
{
    for (struct watch *watch = watches; watch; watch = watch->next)
        if (watch->connection && !watch->is_asking && loop_now_us() - watch->asked_us > CLOSE_UNUSED_US)
            connection_close(watch->connection, "no reader waits");
    loop_after(CLOSE_UNUSED_US, close_unused, context);
}

void watch_start(void)
{
    registry_on_change(on_registry_change);
    close_unused(NULL);
}

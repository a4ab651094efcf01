/* reader.c: LCN CHANGES. A reader checks its cursor against the registry, or for `$` finds the end of each
 * stream. It then collects a page of keys and looks them up. With BLOCK and an empty page it waits on the
 * shared watch, and starts over when that wakes it. */
#include "base/gather.h"
#include "feed/changes.h"
#include "feed/describe.h"
#include "feed/keeper.h"
#include "feed/page.h"
#include "feed/read.h"
#include "feed/registry.h"
#include "feed/stats.h"
#include "feed/watch.h"
#include "settings/settings.h"
#include "verb/rights.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    DEFAULT_COUNT = 1000,
    MOST_COUNT = 100000,
    RETRY_US = 20 * MILLISECOND_US,
    /* How long `$` waits for a feed to be made, and for another proxy to put back a flushed registry. */
    TRIES_FOR_FEED = 150,
    TRIES_FOR_REGISTRY = 15,
};

static const int64_t longest_block_ms = (int64_t)1 << 40;

struct reader {
    struct request *request;
    struct options options;
    struct cursor cursor; /* empty while `$` is not resolved */
    struct batch keys;
    int64_t deadline_us;
    struct timer *timeout; /* NULL until it first waits */
    struct watcher watcher;
    struct gather ends;
    bool end_is_missing;
    int tries;
};

/* What is asked of one stream for `$`. */
struct end_question {
    struct reader *reader;
    int slot;
};

static void finish(struct reader *reader)
{
    if (reader->timeout) {
        timer_free(reader->timeout);
        changes_stats.blocked_readers--;
    }
    request_finish(reader->request);
    cursor_free(&reader->cursor);
    batch_free(&reader->keys);
    free(reader);
}

static void fail(struct reader *reader, const char *error)
{
    if (strcmp(error, STALE_CURSOR) == 0) {
        changes_stats.stale_cursors++;
        keeper_hurry();
    }
    resp_error(&reader->request->reply, "%s", error);
    finish(reader);
}

static void on_described(void *context, struct buffer *changes, const char *error)
{
    struct reader *reader = context;
    if (error) {
        fail(reader, error);
        return;
    }
    changes_stats.reported += reader->keys.count;
    resp_array(&reader->request->reply, 2);
    cursor_write(&reader->cursor, &reader->request->reply);
    buffer_move(&reader->request->reply, changes);
    finish(reader);
}

static void answer(struct reader *reader)
{
    describe_keys(&reader->keys, reader->request->db, on_described, reader);
}

/* Waiting */

static void stop_waiting(void *context)
{
    struct reader *reader = context;
    reader->deadline_us = 0;
    if (watch_is_waiting(&reader->watcher)) {
        watch_remove(&reader->watcher);
        answer(reader);
    }
}

static void on_interrupt(struct request *request)
{
    stop_waiting(request->context);
}

static void start_blocking(struct reader *reader)
{
    reader->timeout = timer_new(stop_waiting, reader);
    timer_start(reader->timeout, MAX(reader->deadline_us - clock_now_us(), 0));
    changes_stats.blocked_readers++;
    reader->request->context = reader;
    verb_block(reader->request, on_interrupt);
}

static void on_page(void *context, const char *error)
{
    struct reader *reader = context;
    bool may_wait = !error && reader->keys.count == 0;
    if (may_wait && reader->deadline_us > 0 && !reader->timeout)
        start_blocking(reader);
    if (error)
        fail(reader, error);
    else if (may_wait && reader->deadline_us > 0)
        watch_add(&reader->watcher, &reader->cursor);
    else
        answer(reader);
}

/* Reading from a cursor */

/* A stream that is younger than the cursor is read from its origin. */
static bool fit_cursor(struct cursor *cursor, const struct feed *feed)
{
    if (!feed || feed->nonce != cursor->nonce)
        return false;
    for (size_t i = 0; i < feed->stream_count; i++)
        if (!cursor_has(cursor, feed->slots[i]))
            cursor_add(cursor, place_origin(feed->slots[i], feed->nonce));
    return cursor->count == feed->stream_count;
}

static void read_on(struct reader *reader)
{
    if (fit_cursor(&reader->cursor, registry_find(&registry, reader->request->db)))
        page_collect(reader->request, &reader->options, &reader->cursor, &reader->keys, on_page, reader);
    else
        fail(reader, STALE_CURSOR);
}

static void on_wake(struct watcher *watcher)
{
    read_on(CONTAINER_OF(watcher, struct reader, watcher));
}

/* Finding now */

static void on_registry(void *context, const redisReply *reply);

static void begin(void *context)
{
    registry_refresh(on_registry, context);
}

static void await_feed(struct reader *reader)
{
    bool is_on = registry.is_on || settings->changes_retention_ms > 0;
    cursor_free(&reader->cursor);
    if (++reader->tries < (is_on ? TRIES_FOR_FEED : TRIES_FOR_REGISTRY)) {
        if (is_on)
            keeper_open(reader->request->db);
        loop_after(RETRY_US, begin, reader);
    } else if (is_on) {
        resp_error(&reader->request->reply, "ERR the change feed could not be started (%s)",
                   keeper_problem() ? keeper_problem() : "Redis is slow to answer");
        finish(reader);
    } else {
        fail(reader, "ERR the change feed is off; set changes-retention to turn it on");
    }
}

static void on_settled(void *context)
{
    struct reader *reader = context;
    if (reader->deadline_us > 0)
        read_on(reader);
    else
        answer(reader);
}

static void on_ends(struct gather *gather)
{
    struct reader *reader = CONTAINER_OF(gather, struct reader, ends);
    const struct feed *feed = registry_find(&registry, reader->request->db);
    if (buffer_size(&reader->request->reply) > 0)
        finish(reader);
    else if (reader->end_is_missing || !feed || feed->nonce != reader->cursor.nonce)
        await_feed(reader);
    else if (feed->settled_at_us > clock_now_us())
        loop_after(feed->settled_at_us - clock_now_us(), on_settled, reader);
    else
        on_settled(reader);
}

static void on_end(void *context, const redisReply *reply)
{
    struct end_question question = *(struct end_question *)context;
    struct reader *reader = question.reader;
    free(context);
    if (value_is_error(reply) && buffer_size(&reader->request->reply) == 0)
        resp_error(&reader->request->reply, "%s", reply->str);
    reader->end_is_missing |= value_count(reply) == 0;
    struct place end = place_of_entry(question.slot, value_bytes(value_at(reply, 1)));
    end.passed = WHOLE_ENTRY;
    cursor_add(&reader->cursor, end);
    gather_arrive(&reader->ends);
}

static void find_ends(struct reader *reader, const struct feed *feed)
{
    reader->cursor.nonce = feed ? feed->nonce : 0;
    reader->end_is_missing = !feed || feed->stream_count == 0;
    gather_begin(&reader->ends, on_ends);
    for (size_t i = 0; feed && i < feed->stream_count; i++) {
        struct end_question *question = alloc_zeroed(sizeof *question);
        *question = (struct end_question){reader, feed->slots[i]};
        gather_expect(&reader->ends);
        feed_read_last(feed->db, question->slot, on_end, question);
    }
    gather_end(&reader->ends);
}

static void on_registry(void *context, const redisReply *reply)
{
    struct reader *reader = context;
    if (value_is_error(reply))
        fail(reader, reply->str);
    else if (reader->cursor.count > 0)
        read_on(reader);
    else
        find_ends(reader, registry_find(&registry, reader->request->db));
}

static void start(struct request *request)
{
    struct options options;
    if (!options_read(request, 3, OPTION_MATCH | OPTION_COUNT | OPTION_BLOCK, &options))
        return;
    options.count = options.given & OPTION_COUNT ? MIN(options.count, MOST_COUNT) : DEFAULT_COUNT;
    struct reader *reader = alloc_zeroed(sizeof *reader);
    *reader = (struct reader){
        .request = request, .options = options, .watcher = {.db = request->db, .wake = on_wake}};
    if (options.given & OPTION_BLOCK) {
        int64_t block_ms = options.block_ms > 0 ? MIN(options.block_ms, longest_block_ms) : longest_block_ms;
        reader->deadline_us = clock_now_us() + block_ms * MILLISECOND_US;
    }
    struct slice cursor = request->args.at[2];
    if (slice_equal(cursor, SLICE("$")) || cursor_parse(cursor, &reader->cursor))
        begin(reader);
    else
        fail(reader, "ERR invalid cursor: give $ or a cursor from an earlier reply");
}

void lcn_changes(struct request *request)
{
    rights_require_listing(request, start);
}

/* reader.c: LCN CHANGES. A reader checks its cursor against the registry, or for `$` finds the end of each
 * stream, and then collects a page. With BLOCK and an empty page it waits, and starts over when it is woken.
 * However many readers wait, each stream has one watch: a connection with a blocking XREAD. */
#include "feed/page.h"

#include "base/gather.h"
#include "settings/settings.h"
#include "upstream/connection.h"
#include "upstream/errors.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>
#include <utlist.h>

enum {
    DEFAULT_COUNT = 1000,
    MOST_COUNT = 100000,
    MOST_STREAMS = 4096, /* in a cursor */
    RETRY_US = 20 * MILLISECOND_US,
    /* How long `$` waits for a feed to be made, and for another proxy to turn it on or put it back. */
    TRIES_FOR_FEED = 150,
    TRIES_FOR_REGISTRY = 15,
    LONGEST_XREAD_MS = 5000,
    CLOSE_UNUSED_US = 5 * SECOND_US,
};

static const int64_t longest_block_ms = (int64_t)1 << 40;

struct reader {
    struct request *request;
    struct cursor cursor; /* empty while `$` is not resolved */
    int64_t deadline_us;
    struct timer *timeout; /* NULL until it first waits */
    struct gather ends;
    bool end_is_missing;
    int tries;
    struct reader *prev, *next; /* while it waits */
};

/* What is asked of one stream for `$`. */
struct end_question {
    struct reader *reader;
    int slot;
};

/* Never freed: there is one for each stream that was ever waited on. */
struct watch {
    int db;
    struct place after;
    enum {
        WATCH_UNUSED,  /* the timer closes its connection */
        WATCH_ASKING,  /* whether something lies after that place */
        WATCH_RINGING, /* the timer wakes the readers */
    } state;
    struct timer *timer;
    struct connection *connection;
    struct exchange exchange;
    struct watch *next;
};

static struct watch *watches;
static struct reader *waiting;

/* Cursors
 *
 * A cursor is the nonce, then `_slot-offset-time-passed` for each place, then a `c` that shows that it is not
 * cut short. Slots count from 1, so that no slot is 0, and of a whole entry 0 names are said to have passed.
 */

static void cursor_add(struct cursor *cursor, struct place place)
{
    cursor->places = alloc_resize(cursor->places, (cursor->count + 1) * sizeof place);
    cursor->places[cursor->count++] = place;
}

static bool cursor_has(const struct cursor *cursor, int slot)
{
    for (size_t i = 0; i < cursor->count; i++)
        if (cursor->places[i].slot == slot)
            return true;
    return false;
}

static void cursor_free(struct cursor *cursor)
{
    free(cursor->places);
    *cursor = (struct cursor){0};
}

static bool take_number(struct slice *text, int64_t most, int64_t *number)
{
    struct slice digits;
    return slice_split(text, '-', &digits) && slice_to_integer(digits, number) && *number <= most;
}

static bool parse_place(struct slice text, struct cursor *cursor)
{
    struct place place;
    int64_t slot;
    if (!take_number(&text, SLOT_COUNT, &slot) || !take_number(&text, INT64_MAX, &place.offset) ||
        !take_number(&text, INT64_MAX, &place.time_us) || !take_number(&text, WHOLE_ENTRY, &place.passed) ||
        text.size > 0 || cursor_has(cursor, (int)slot - 1))
        return false;
    place.slot = (int)slot - 1;
    place.passed = place.passed == 0 ? WHOLE_ENTRY : place.passed;
    cursor_add(cursor, place);
    return true;
}

static bool cursor_parse(struct slice text, struct cursor *cursor)
{
    if (text.size == 0 || text.data[text.size - 1] != 'c')
        return false;
    text.size--;
    struct slice part;
    if (!slice_split(&text, '_', &part) || !slice_to_integer(part, &cursor->nonce))
        return false;
    while (slice_split(&text, '_', &part))
        if (cursor->count == MOST_STREAMS || !parse_place(part, cursor))
            return false;
    return cursor->count > 0;
}

static void cursor_write(const struct cursor *cursor, struct buffer *out)
{
    struct buffer text = {0};
    buffer_printf(&text, "%" PRId64, cursor->nonce);
    for (size_t i = 0; i < cursor->count; i++) {
        const struct place *place = &cursor->places[i];
        buffer_printf(&text, "_%d-%" PRId64 "-%" PRId64 "-%" PRId64, place->slot + 1, place->offset,
                      place->time_us, place->passed == WHOLE_ENTRY ? 0 : place->passed);
    }
    buffer_append(&text, SLICE("c"));
    resp_bulk(out, buffer_slice(&text));
    buffer_free(&text);
}

/* Answering */

static void finish(struct reader *reader)
{
    if (reader->timeout) {
        timer_free(reader->timeout);
        feed_stats.blocked_readers--;
    }
    request_finish(reader->request);
    cursor_free(&reader->cursor);
    free(reader);
}

static void fail(struct reader *reader, const char *error)
{
    if (strcmp(error, STALE_CURSOR) == 0) {
        feed_stats.stale_cursors++;
        streams_doubt();
    }
    resp_error(&reader->request->reply, "%s", error);
    finish(reader);
}

static void answer(struct reader *reader, struct buffer *changes, size_t count)
{
    struct buffer *reply = &reader->request->reply;
    feed_stats.reported += count;
    resp_array(reply, 2);
    cursor_write(&reader->cursor, reply);
    resp_array(reply, count);
    if (changes)
        buffer_move(reply, changes);
    finish(reader);
}

/* Watching a stream */

static void read_on(struct reader *reader);

static void end_wait(struct reader *reader)
{
    DL_DELETE(waiting, reader);
    reader->prev = NULL;
}

/* A reader that is woken asks Redis before it waits again, so it cannot rejoin the list meanwhile. */
static void wake_readers(int db, const char *error)
{
    struct reader *reader, *next;
    DL_FOREACH_SAFE (waiting, reader, next) {
        if (reader->request->db != db)
            continue;
        end_wait(reader);
        if (error)
            fail(reader, error);
        else
            read_on(reader);
    }
}

static void rest(struct watch *watch)
{
    watch->state = WATCH_UNUSED;
    timer_start(watch->timer, CLOSE_UNUSED_US);
}

static void ring(struct watch *watch, int64_t delay_us)
{
    watch->state = WATCH_RINGING;
    timer_start(watch->timer, delay_us);
}

static void on_watch_timer(void *context)
{
    struct watch *watch = context;
    bool is_ringing = watch->state == WATCH_RINGING;
    if (watch->connection && (!is_ringing || watch->connection->first))
        connection_close(watch->connection, "no reader waits for its answer");
    if (is_ringing) {
        rest(watch);
        wake_readers(watch->db, NULL);
    }
}

static bool has_readers(int db)
{
    const struct reader *reader = waiting;
    while (reader && reader->request->db != db)
        reader = reader->next;
    return reader != NULL;
}

static void ask(struct watch *watch);

/* Redis does not end an XREAD when its stream is flushed, so a quiet stream is checked now and then. After
 * any error but a refusal the readers look for themselves, which also follows a stream whose slot is moving.
 */
static void on_xread(struct exchange *exchange, struct slice reply)
{
    struct watch *watch = CONTAINER_OF(exchange, struct watch, exchange);
    if (watch->state != WATCH_ASKING)
        return;
    rest(watch);
    if (frame_is_null(reply) && has_readers(watch->db)) {
        streams_doubt();
        ask(watch);
    } else if (!frame_is_error(reply)) {
        wake_readers(watch->db, NULL);
    } else if (error_kind_of(frame_text(reply)) == ERROR_REFUSED) {
        char *error = alloc_printf("ERR BLOCK needs +xread for the proxy's own user (%.*s)",
                                   SLICE_SHOWN(frame_text(reply)));
        wake_readers(watch->db, error);
        free(error);
    } else {
        ring(watch, RETRY_US);
    }
}

static void on_xread_lost(struct exchange *exchange, const struct connection_failure *failure)
{
    (void)failure;
    struct watch *watch = CONTAINER_OF(exchange, struct watch, exchange);
    if (watch->state == WATCH_ASKING)
        ring(watch, RETRY_US);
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
    control_encode_greeting(2, &greeting);
    if (watch->db != 0) {
        struct words select = WORDS("SELECT");
        words_add_integer(&select, watch->db);
        words_finish(&select, &greeting);
    }
    return watch->connection = connection_open(node, &greeting, &handlers, watch);
}

static void ask(struct watch *watch)
{
    static const struct exchange_handlers handlers = {.replied = on_xread, .failed = on_xread_lost};
    struct connection *connection = connection_of(watch);
    watch->state = WATCH_ASKING;
    timer_stop(watch->timer);
    /* Blocking for less than upstream-timeout lets that find a server that has gone silent. */
    int64_t timeout_ms = settings->upstream_timeout_ms;
    struct words words = WORDS("XREAD", "COUNT", "1", "BLOCK");
    words_add_integer(&words, timeout_ms > 0 ? MIN(timeout_ms / 2 + 1, LONGEST_XREAD_MS) : LONGEST_XREAD_MS);
    words_add_text(&words, "STREAMS");
    words_add_text(&words, own_key(OWN_CHANGES, watch->after.slot).text);
    place_add_id(&watch->after, &words);
    watch->exchange = (struct exchange){.handlers = &handlers};
    control_send_words(connection, &watch->exchange, words);
}

static struct watch *watch_of(int db, int slot)
{
    struct watch *watch = watches;
    while (watch && (watch->db != db || watch->after.slot != slot))
        watch = watch->next;
    if (!watch) {
        watch = alloc_zeroed(sizeof *watch);
        *watch = (struct watch){.db = db, .after.slot = slot, .timer = timer_new(on_watch_timer, watch)};
        LL_PREPEND(watches, watch);
    }
    return watch;
}

/* A watch that asks about a later place would miss what lies between, so it wakes its readers instead. */
static void wait_for_changes(struct reader *reader)
{
    DL_APPEND(waiting, reader);
    for (size_t i = 0; i < reader->cursor.count; i++) {
        const struct place *place = &reader->cursor.places[i];
        struct watch *watch = watch_of(reader->request->db, place->slot);
        if (watch->state == WATCH_UNUSED) {
            watch->after = *place;
            ask(watch);
        } else if (watch->state == WATCH_ASKING && watch->after.offset > place->offset) {
            ring(watch, 0);
        }
    }
}

void readers_wake(void)
{
    for (struct watch *watch = watches; watch; watch = watch->next)
        if (watch->state == WATCH_ASKING)
            ring(watch, 0);
}

/* Reading from a cursor */

static void stop_waiting(void *context)
{
    struct reader *reader = context;
    reader->deadline_us = 0;
    if (reader->prev) {
        end_wait(reader);
        answer(reader, NULL, 0);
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
    feed_stats.blocked_readers++;
    reader->request->context = reader;
    verb_block(reader->request, on_interrupt);
}

/* Whether the feed has changed while the page was read, which nothing would wake the reader for. */
static bool is_outdated(const struct reader *reader)
{
    const struct feed *feed = registry_find(&registry, reader->request->db);
    return !feed || feed->is_lost || feed->nonce != reader->cursor.nonce ||
           feed->stream_count != reader->cursor.count;
}

static void on_page(void *context, struct buffer *changes, size_t count, const char *error)
{
    struct reader *reader = context;
    bool may_wait = !error && count == 0 && reader->deadline_us > 0;
    if (may_wait && !reader->timeout)
        start_blocking(reader);
    if (error)
        fail(reader, error);
    else if (!may_wait)
        answer(reader, changes, count);
    else if (is_outdated(reader))
        read_on(reader);
    else
        wait_for_changes(reader);
}

/* A stream that is younger than the cursor is read from its origin. */
static bool fit_cursor(struct cursor *cursor, const struct feed *feed)
{
    if (!feed || feed->is_lost || feed->nonce != cursor->nonce)
        return false;
    for (size_t i = 0; i < feed->stream_count; i++)
        if (!cursor_has(cursor, feed->slots[i]))
            cursor_add(cursor, (struct place){feed->slots[i], 0, feed->nonce, WHOLE_ENTRY});
    return cursor->count == feed->stream_count;
}

static void read_on(struct reader *reader)
{
    int64_t most = MIN(given_integer(reader->request, "COUNT", DEFAULT_COUNT), MOST_COUNT);
    if (fit_cursor(&reader->cursor, registry_find(&registry, reader->request->db)))
        page_collect(reader->request, (size_t)most, &reader->cursor, on_page, reader);
    else
        fail(reader, STALE_CURSOR);
}

/* Finding now */

static void on_registry(void *context, const char *error);

static void begin(void *context)
{
    registry_refresh(on_registry, context);
}

static void await_feed(struct reader *reader)
{
    bool is_on = registry.is_on || settings->changes_retention_ms > 0;
    cursor_free(&reader->cursor);
    if (++reader->tries < (is_on ? TRIES_FOR_FEED : TRIES_FOR_REGISTRY)) {
        registry_tend();
        registry_open(reader->request->db);
        streams_doubt();
        loop_after(RETRY_US, begin, reader);
    } else if (is_on) {
        resp_error(&reader->request->reply, "ERR the change feed could not be started (%s)",
                   registry_problem() ? registry_problem() : "Redis is slow to answer");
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
        answer(reader, NULL, 0);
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
    reader->end_is_missing = !feed || feed->is_lost || feed->stream_count == 0;
    gather_begin(&reader->ends, on_ends);
    for (size_t i = 0; feed && i < feed->stream_count; i++) {
        struct end_question *question = alloc_zeroed(sizeof *question);
        *question = (struct end_question){reader, feed->slots[i]};
        gather_expect(&reader->ends);
        stream_read_last(feed->db, question->slot, on_end, question);
    }
    gather_end(&reader->ends);
}

static void on_registry(void *context, const char *error)
{
    struct reader *reader = context;
    if (error)
        fail(reader, error);
    else if (reader->cursor.count > 0)
        read_on(reader);
    else
        find_ends(reader, registry_find(&registry, reader->request->db));
}

static void lcn_changes(struct request *request)
{
    struct reader *reader = alloc_zeroed(sizeof *reader);
    reader->request = request;
    const struct given_argument *block = given(request, "BLOCK");
    if (block) {
        int64_t block_ms = block->integer > 0 ? MIN(block->integer, longest_block_ms) : longest_block_ms;
        reader->deadline_us = clock_now_us() + block_ms * MILLISECOND_US;
    }
    struct slice cursor = request->args.at[2];
    if (slice_equal(cursor, SLICE("$")) || cursor_parse(cursor, &reader->cursor))
        begin(reader);
    else
        fail(reader, "ERR invalid cursor: give $ or a cursor from an earlier reply");
}

void readers_start(void)
{
    static const struct argument arguments[] = {{NULL, ARGUMENT_TEXT, .name = "cursor"},
                                                MATCH_ARGUMENT,
                                                {"COUNT", ARGUMENT_INTEGER, "n", .least = 1},
                                                {"BLOCK", ARGUMENT_INTEGER, .name = "ms"},
                                                {0}};
    static const struct subcommand row = {
        "CHANGES",  lcn_changes, VERB_READONLY,
        NEEDS_SCAN, arguments,   "Return the keys that changed since a cursor; $ means from now."};
    verb_add("LCN", &row, 1);
}

/* page.c: a page is a merge of the feed's streams by time. Each stream has a queue of the keys that were read
 * from it and passed the filters. The oldest key of all is taken for as long as no stream that has more is
 * empty. Then the page's keys are looked up, since a change describes its key as it is when reported. */
#include "feed/page.h"

#include "base/gather.h"
#include "base/glob.h"
#include "pass/filter.h"
#include "resp/reply_framer.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    LEAST_QUEUE = 256, /* keys, so that a small COUNT does not crawl past others' keys */
    LARGEST_QUEUE = 4000,
    BYTES_A_KEY = 64,        /* a guess, which only sizes the reads */
    LARGEST_READ = 64 << 10, /* about a millisecond of Redis's time */
    FULL_PAGE = 1 << 20,     /* bytes of names */
    /* What the proxy holds for a key besides its name: a row in a growing array, and its part of the reply.
     */
    MEMORY_A_KEY = 2 * sizeof(struct row) + 160,
};

static struct script describe_script = {.source =
#include "feed/describe.lua.h"
};

struct source {
    struct page *page;
    struct place *place; /* in the cursor */
    struct batch queue;  /* a row's detail is the place just after it */
    size_t taken;
    struct place read_to;
    bool has_more;
};

struct change {
    struct page *page;
    const struct row *row;
    int64_t lcn;
    bool exists, is_asked;
    struct change *next; /* in the same call */
};

struct page {
    struct request *request;
    struct slice match;
    size_t most, queue_size;
    struct batch keys;
    size_t key_bytes;
    bool has_skipped;       /* some keys did not pass, so more must be read than are wanted */
    struct change *changes; /* one a key */
    struct gather gather;
    char *error;
    page_done done;
    void *context;
    size_t count;
    struct source sources[];
};

static void note_error(struct page *page, const char *error)
{
    if (error && !page->error)
        page->error = alloc_printf("%s", error);
}

static void finish(struct gather *gather)
{
    struct page *page = CONTAINER_OF(gather, struct page, gather);
    struct buffer out = {0};
    for (size_t i = 0; i < page->keys.count && !page->error; i++) {
        resp_array(&out, 3);
        resp_bulk(&out, page->keys.at[i].key);
        resp_integer(&out, page->changes[i].lcn);
        resp_bulk_text(&out, page->changes[i].exists ? "set" : "gone");
    }
    page->done(page->context, &out, page->keys.count, page->error);
    buffer_free(&out);
    batch_free(&page->keys);
    free(page->changes);
    free(page->error);
    free(page);
}

/* Looking the keys up */

static void arrive(struct page *page, const redisReply *reply)
{
    note_error(page, value_is_error(reply) ? reply->str : NULL);
    gather_arrive(&page->gather);
}

static void on_number(void *context, const redisReply *reply)
{
    struct change *change = context;
    change->lcn = value_integer(reply);
    arrive(change->page, reply);
}

static void on_existence(void *context, const redisReply *reply)
{
    struct change *change = context;
    change->exists = value_integer(reply) > 0;
    arrive(change->page, reply);
}

static void ask_in_halves(struct change *change)
{
    struct page *page = change->page;
    struct control_call of_key = {.script = &describe_script,
                                  .db = page->request->db,
                                  .slot = change->row->slot,
                                  .follow_ask = true,
                                  .probe = true};
    struct control_call of_stamp = of_key;
    control_call_add_key(&of_key, change->row->key);
    control_call_add_own_key(&of_stamp, OWN_STAMPS);
    words_add(&of_stamp.words, change->row->key);
    gather_expect(&page->gather);
    control_send(&of_key, on_existence, change);
    gather_expect(&page->gather);
    control_send(&of_stamp, on_number, change);
}

static void on_described(void *context, const redisReply *reply)
{
    struct change *first = context;
    struct page *page = first->page;
    size_t at = 0;
    for (struct change *change = first; change && !value_is_error(reply); change = change->next) {
        change->lcn = value_integer(value_at(reply, at++));
        int64_t existence = value_integer(value_at(reply, at++));
        change->exists = existence > 0;
        if (existence < 0)
            ask_in_halves(change);
    }
    arrive(page, reply);
}

static void add_runs(const struct change *change, struct words *words)
{
    while (change) {
        int slot = change->row->slot;
        int64_t count = 0;
        for (const struct change *same = change; same && same->row->slot == slot; same = same->next)
            count++;
        words_add_text(words, own_key(OWN_STAMPS, slot).text);
        words_add_integer(words, count);
        for (; count > 0; count--, change = change->next)
            words_add(words, change->row->key);
    }
}

/* Asks about this key and as many later ones on its node as make a short script. */
static void ask_from(struct page *page, size_t index)
{
    struct change *first = &page->changes[index], *last = first;
    struct control_call call = {.script = &describe_script,
                                .db = page->request->db,
                                .node = topology_node(first->row->slot),
                                .probe = true};
    for (size_t count = 1; ++index < page->keys.count && count < BATCH_STEP_SIZE;) {
        struct change *change = &page->changes[index];
        if (change->is_asked || topology_node(change->row->slot) != call.node)
            continue;
        change->is_asked = true;
        last = last->next = change;
        count++;
    }
    add_runs(first, &call.words);
    gather_expect(&page->gather);
    control_send(&call, on_described, first);
}

static void describe(struct page *page)
{
    for (size_t i = 0; i < page->count; i++)
        batch_free(&page->sources[i].queue);
    page->changes = alloc_zeroed((page->keys.count + 1) * sizeof *page->changes);
    for (size_t i = 0; i < page->keys.count; i++)
        page->changes[i] = (struct change){.page = page, .row = &page->keys.at[i]};
    gather_begin(&page->gather, finish);
    for (size_t i = 0; i < page->keys.count && !page->error; i++)
        if (!page->changes[i].is_asked)
            ask_from(page, i);
    gather_end(&page->gather);
}

/* Filling a queue */

static size_t keys_wanted(const struct page *page)
{
    return page->key_bytes < FULL_PAGE ? page->most - page->keys.count : 0;
}

static bool is_drained(const struct source *source)
{
    return source->taken == source->queue.count;
}

static struct place next_place(const struct source *source)
{
    struct place place;
    memcpy(&place, source->queue.at[source->taken].detail.data, sizeof place);
    return place;
}

static void on_filtered(void *context, const char *refusal, const char *error)
{
    struct page *page = ((struct source *)context)->page;
    page->has_skipped |= refusal != NULL;
    note_error(page, error);
    gather_arrive(&page->gather);
}

/* Queues the names after source->read_to. Returns false if the queue filled up before their end. */
static bool queue_entry(struct source *source, struct slice names)
{
    struct place *place = &source->read_to;
    int64_t passed = 0;
    for (struct slice name; place->passed != WHOLE_ENTRY && frame_next(&names, &name);) {
        if (++passed <= place->passed)
            continue;
        place->passed = names.size > 0 ? passed : WHOLE_ENTRY;
        if (!own_key_is(frame_text(name)) && glob_match(source->page->match, frame_text(name)))
            batch_add_with_detail(&source->queue, frame_text(name),
                                  (struct slice){(char *)place, sizeof *place});
        else
            source->page->has_skipped = true;
        if (source->queue.count >= source->page->queue_size)
            return false;
    }
    place->passed = WHOLE_ENTRY;
    return true;
}

static void on_read(void *context, const redisReply *reply)
{
    struct source *source = context;
    if (value_count(reply) == 0) {
        on_filtered(source, NULL, value_is_error(reply) ? reply->str : STALE_CURSOR);
        return;
    }
    bool has_room = true;
    for (size_t i = 1; i < value_count(reply) && has_room; i += 2) {
        if (i > 1)
            source->read_to = place_of_entry(source->place->slot, value_bytes(value_at(reply, i)));
        has_room = queue_entry(source, value_bytes(value_at(reply, i + 1)));
    }
    source->has_more = !has_room || value_integer(value_at(reply, 0)) == 1;
    filter_by_right(&source->queue, source->page->request, RIGHT_TO_READ, on_filtered, source);
}

static void fill(struct source *source)
{
    struct page *page = source->page;
    batch_free(&source->queue);
    source->taken = 0;
    size_t bytes = page->has_skipped
                       ? LARGEST_READ
                       : MIN(MIN(keys_wanted(page), page->queue_size) * BYTES_A_KEY, LARGEST_READ);
    gather_expect(&page->gather);
    stream_read_on(page->request->db, &source->read_to, (int64_t)bytes, on_read, source);
}

/* Merging */

/* The source with the oldest key. NULL if there is none, or if a queue must be filled before that is known.
 */
static struct source *oldest_source(struct page *page, bool *must_fill)
{
    struct source *oldest = NULL;
    ARRAY_FOREACH (struct source, source, page->sources, page->count) {
        if (is_drained(source)) {
            *source->place = source->read_to;
            *must_fill |= source->has_more;
        } else if (!oldest || next_place(source).time_us < next_place(oldest).time_us) {
            oldest = source;
        }
    }
    return *must_fill ? NULL : oldest;
}

/* Sizes the next queues by the memory that the proxy can spare. A short page will do, but not an empty one.
 */
static bool has_room_to_fill(struct page *page)
{
    size_t held = page->keys.count * MEMORY_A_KEY + 3 * page->key_bytes;
    page->queue_size = MAX(MIN(keys_wanted(page), LARGEST_QUEUE), LEAST_QUEUE);
    /* Each key of a queue comes to be held twice. */
    size_t a_queue = 2 * page->queue_size * MEMORY_A_KEY + (size_t)4 * LARGEST_READ;
    if (request_may_hold(page->request, held + page->count * a_queue))
        return true;
    page->queue_size = LEAST_QUEUE;
    return page->keys.count == 0;
}

static void merge(struct gather *gather)
{
    struct page *page = CONTAINER_OF(gather, struct page, gather);
    bool must_fill = false;
    for (struct source *source;
         !page->error && (source = oldest_source(page, &must_fill)) && keys_wanted(page);) {
        *source->place = next_place(source);
        page->key_bytes += batch_add(&page->keys, source->queue.at[source->taken++].key)->key.size;
    }
    if (!must_fill || keys_wanted(page) == 0 ||
        (page->has_skipped && request_client_has_left(page->request)) || !has_room_to_fill(page)) {
        describe(page);
        return;
    }
    gather_begin(&page->gather, merge);
    ARRAY_FOREACH (struct source, source, page->sources, page->count)
        if (is_drained(source) && source->has_more)
            fill(source);
    gather_end(&page->gather);
}

void page_collect(struct request *request, size_t most, struct cursor *cursor, page_done done, void *context)
{
    struct page *page = alloc_zeroed(sizeof *page + cursor->count * sizeof(struct source));
    *page = (struct page){.request = request,
                          .match = given_text(request, "MATCH", SLICE("*")),
                          .most = most,
                          .done = done,
                          .context = context,
                          .count = cursor->count};
    for (size_t i = 0; i < cursor->count; i++)
        page->sources[i] = (struct source){
            .page = page, .place = &cursor->places[i], .read_to = cursor->places[i], .has_more = true};
    merge(&page->gather);
}

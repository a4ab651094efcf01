/* A page is a merge of the feed's streams by time. Each stream has a queue of the keys that were read from it
 * and passed the filters. The oldest key of all is taken for as long as no stream that has more is empty. */
#include "feed/page.h"

#include "base/gather.h"
#include "feed/read.h"
#include "pass/filter.h"
#include "resp/reply_framer.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    LEAST_QUEUE = 256,       /* keys, so that a small COUNT does not crawl past others' keys */
    BYTES_A_KEY = 64,        /* a guess, which only sizes the reads */
    LARGEST_READ = 64 << 10, /* about a millisecond of Redis's time */
    FULL_PAGE = 1 << 20,     /* bytes of names */
};

struct source {
    struct page *page;
    struct place *place; /* in the cursor */
    struct batch queue;  /* a row's detail is the place just after it */
    size_t taken;
    struct place read_to;
    bool has_more;
};

struct page {
    const struct request *request;
    const struct options *options;
    struct batch *keys;
    size_t key_bytes;
    bool has_skipped; /* some keys did not pass, so more must be read than are wanted */
    struct gather gather;
    char *error;
    page_done done;
    void *context;
    size_t count;
    struct source sources[];
};

static size_t keys_wanted(const struct page *page)
{
    return page->key_bytes < FULL_PAGE ? (size_t)page->options->count - page->keys->count : 0;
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

/* Filling a queue */

static void on_filtered(void *context, const char *refusal, const char *error)
{
    struct page *page = ((struct source *)context)->page;
    page->has_skipped |= refusal != NULL;
    if (error && !page->error)
        page->error = alloc_copy(error, strlen(error));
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
        if (options_cover(source->page->options, frame_text(name)))
            batch_add_with_detail(&source->queue, frame_text(name),
                                  (struct slice){(char *)place, sizeof *place});
        else
            source->page->has_skipped = true;
        if (source->queue.count >= MAX(keys_wanted(source->page), LEAST_QUEUE))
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
    size_t bytes = page->has_skipped ? LARGEST_READ : MIN(keys_wanted(page) * BYTES_A_KEY, LARGEST_READ);
    gather_expect(&page->gather);
    feed_read_on(page->request->db, &source->read_to, (int64_t)bytes, on_read, source);
}

/* Merging */

/* The source with the oldest key. NULL if there is none, or if a queue must be filled before that is known.
 */
static struct source *oldest_source(struct page *page, bool *must_fill)
{
    struct source *oldest = NULL;
    for (struct source *source = page->sources; source < page->sources + page->count; source++) {
        if (is_drained(source)) {
            *source->place = source->read_to;
            *must_fill |= source->has_more;
        } else if (!oldest || next_place(source).time_us < next_place(oldest).time_us) {
            oldest = source;
        }
    }
    return *must_fill ? NULL : oldest;
}

static void finish(struct page *page)
{
    page->done(page->context, page->error);
    for (size_t i = 0; i < page->count; i++)
        batch_free(&page->sources[i].queue);
    free(page->error);
    free(page);
}

static void merge(struct gather *gather)
{
    struct page *page = CONTAINER_OF(gather, struct page, gather);
    bool must_fill = false;
    for (struct source *source;
         !page->error && (source = oldest_source(page, &must_fill)) && keys_wanted(page);) {
        *source->place = next_place(source);
        page->key_bytes += batch_add(page->keys, source->queue.at[source->taken++].key)->key.size;
    }
    if (!must_fill || keys_wanted(page) == 0 || (page->has_skipped && request_is_abandoned(page->request))) {
        finish(page);
        return;
    }
    gather_begin(&page->gather, merge);
    for (struct source *source = page->sources; source < page->sources + page->count; source++)
        if (is_drained(source) && source->has_more)
            fill(source);
    gather_end(&page->gather);
}

void page_collect(const struct request *request, const struct options *options, struct cursor *cursor,
                  struct batch *keys, page_done done, void *context)
{
    struct page *page = alloc_zeroed(sizeof *page + cursor->count * sizeof(struct source));
    *page = (struct page){.request = request,
                          .options = options,
                          .keys = keys,
                          .done = done,
                          .context = context,
                          .count = cursor->count};
    for (size_t i = 0; i < cursor->count; i++)
        page->sources[i] = (struct source){
            .page = page, .place = &cursor->places[i], .read_to = cursor->places[i], .has_more = true};
    merge(&page->gather);
}

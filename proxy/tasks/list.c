#include "tasks/list.h"

#include "base/gather.h"
#include "settings/settings.h"
#include "tasks/describe.h"
#include "tasks/partition.h"
#include "tasks/rights.h"

#include <stdlib.h>

enum {
    PAGE_TASKS = 100,
};

struct source {
    struct listing *listing;
    int slot;
    struct found_task *entries; /* read, and not yet merged */
    struct words cursor;        /* the score and id of the last one read */
    bool exhausted;
};

struct listing {
    struct request *request;
    struct rights rights;
    const char *state;
    int64_t start_rank; /* the part of the offset that Redis can skip */
    int64_t to_skip;
    int64_t to_show;
    size_t shown_count;
    struct buffer shown;
    struct gather pages;
    char *error;
    size_t source_count;
    struct source sources[];
};

static struct script list_script = {.source =
#include "tasks/list.lua.h"
};

static void merge(struct rights *rights);

static void finish(struct listing *listing, const char *error)
{
    if (error) {
        resp_error(&listing->request->reply, "%s", error);
    } else {
        resp_array(&listing->request->reply, listing->shown_count);
        buffer_move(&listing->request->reply, &listing->shown);
    }
    for (struct source *source = listing->sources; source < listing->sources + listing->source_count;
         source++) {
        while (source->entries)
            found_tasks_drop_first(&source->entries);
        words_free(&source->cursor);
    }
    request_finish(listing->request);
    buffer_free(&listing->shown);
    rights_free(&listing->rights);
    free(listing->error);
    free(listing);
}

static void pages_read(struct gather *pages)
{
    merge(&CONTAINER_OF(pages, struct listing, pages)->rights);
}

static void page_read(void *context, const redisReply *page)
{
    struct source *source = context;
    struct listing *listing = source->listing;
    if (value_is_error(page) && !listing->error)
        listing->error = alloc_printf("%s", page->str);
    found_tasks_append(&source->entries, page, listing->request->protocol);
    source->exhausted = !source->entries;
    if (source->entries) {
        words_free(&source->cursor);
        words_add_integer(&source->cursor, source->entries->prev->score);
        words_add(&source->cursor, buffer_slice(&source->entries->prev->id));
    }
    gather_arrive(&listing->pages);
}

static void read_page(struct source *source)
{
    struct listing *listing = source->listing;
    struct control_call call =
        partition_call(&list_script, (struct partition_key){listing->request->db, source->slot});
    call.probe = true;
    words_add_text(&call.words, listing->state);
    words_add_integer(&call.words, PAGE_TASKS);
    words_add_integer(&call.words, listing->start_rank);
    words_add_all(&call.words, &source->cursor);
    if (!gather_is_waiting(&listing->pages))
        gather_begin(&listing->pages, pages_read);
    gather_expect(&listing->pages);
    control_send(&call, page_read, source);
}

/* The source with the soonest task, or NULL. That holds only if no page had to be asked for. */
static struct source *soonest_source(struct listing *listing)
{
    struct source *soonest = NULL;
    for (struct source *source = listing->sources; source < listing->sources + listing->source_count;
         source++) {
        if (!source->entries && !source->exhausted)
            read_page(source);
        else if (source->entries && (!soonest || source->entries->score < soonest->entries->score))
            soonest = source;
    }
    return soonest;
}

static void show(struct listing *listing, struct found_task *entry)
{
    if (listing->to_skip > 0) {
        listing->to_skip--;
        return;
    }
    buffer_move(&listing->shown, &entry->shown);
    listing->shown_count++;
    listing->to_show--;
    if ((int64_t)buffer_size(&listing->shown) > settings->client_buffer_limit)
        listing->error =
            alloc_printf("ERR the list is larger than client-buffer-limit; use LIMIT offset count");
}

static void merge(struct rights *rights)
{
    struct listing *listing = CONTAINER_OF(rights, struct listing, rights);
    while (listing->to_show > 0 && !listing->error && !request_is_abandoned(listing->request)) {
        struct source *source = soonest_source(listing);
        if (gather_is_waiting(&listing->pages)) {
            gather_end(&listing->pages);
            return;
        }
        if (!source)
            break;
        const char *message = NULL;
        enum verdict verdict = rights_check(rights, buffer_slice(&source->entries->target), &message);
        if (verdict == VERDICT_AWAITED)
            return;
        if (verdict == VERDICT_FAILED)
            listing->error = alloc_printf("%s", message);
        if (verdict == VERDICT_GRANTED)
            show(listing, source->entries);
        found_tasks_drop_first(&source->entries);
    }
    finish(listing, listing->error);
}

/* As in ZRANGE, a negative count means all the rest. */
static bool read_limit(struct listing *listing, struct slice offset, struct slice count)
{
    bool valid = slice_to_integer(offset, &listing->to_skip) && slice_to_integer(count, &listing->to_show);
    if (listing->to_show < 0)
        listing->to_show = INT64_MAX;
    return valid && listing->to_skip >= 0 && listing->to_skip <= UINT32_MAX;
}

/* Returns an error to free, or NULL. */
static char *read_options(struct listing *listing, struct args args)
{
    for (size_t i = 2; i < args.count; i++) {
        if (slice_is(args.at[i], "DEAD") || slice_is(args.at[i], "DELIVERED")) {
            if (strcmp(listing->state, "pending") != 0)
                return alloc_printf("ERR syntax error: only one of DEAD and DELIVERED may be given");
            listing->state = slice_is(args.at[i], "DEAD") ? "dead" : "delivered";
        } else if (!slice_is(args.at[i], "LIMIT")) {
            return alloc_printf("ERR syntax error: unknown option '%.*s'", SLICE_SHOWN(args.at[i]));
        } else if ((i += 2) >= args.count) {
            return alloc_printf("ERR syntax error: LIMIT needs an offset and a count");
        } else if (!read_limit(listing, args.at[i - 1], args.at[i])) {
            return alloc_printf("ERR LIMIT value is not an integer or out of range");
        }
    }
    return NULL;
}

void timeout_list(struct request *request)
{
    size_t count = partition_count();
    struct listing *listing = alloc_zeroed(sizeof *listing + count * sizeof(struct source));
    listing->request = request;
    listing->rights = (struct rights){.request = request, .reads = true, .resume = merge};
    listing->state = "pending";
    listing->to_show = INT64_MAX;
    listing->source_count = count;
    for (size_t i = 0; i < count; i++)
        listing->sources[i] = (struct source){.listing = listing, .slot = partition_slot(i)};

    listing->error = read_options(listing, request->args);
    if (count == 1 && verb_is_trusted(request)) {
        listing->start_rank = listing->to_skip;
        listing->to_skip = 0;
    }
    merge(&listing->rights);
}

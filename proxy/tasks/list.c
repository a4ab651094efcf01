/* list.c: TIMEOUT LIST. Partitions are read in pages, so that Redis is never held up, and merged here. */
#include "tasks/commands.h"

#include "base/gather.h"
#include "settings/settings.h"
#include "tasks/rights.h"

#include <stdlib.h>

enum {
    SHORT_LIST_TASKS = 1000,
    PAGE_TASKS = 100,
    CLUSTER_PAGE_TASKS = 20, /* since a page of every partition is held at once */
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
    size_t shown_count, examined;
    struct buffer shown;
    size_t held; /* the bytes of the sources' entries */
    struct gather pages;
    char *error;
    size_t source_count;
    struct source sources[];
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
    ARRAY_FOREACH (struct source, source, listing->sources, listing->source_count) {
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

static void check_size(struct listing *listing)
{
    size_t size = listing->held + buffer_size(&listing->shown);
    if (!listing->error && ((int64_t)buffer_size(&listing->shown) > settings->client_buffer_limit ||
                            !request_may_hold(listing->request, size)))
        listing->error =
            alloc_printf("ERR the list does not fit in client-buffer-limit or total-buffer-limit; "
                         "use LIMIT offset count, or TIMEOUT SCAN");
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
    if (!listing->error)
        listing->held += found_tasks_append(&source->entries, page, listing->request->protocol);
    check_size(listing);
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
        partition_call(&find_script, (struct partition_key){listing->request->db, source->slot});
    call.probe = true;
    words_add_text(&call.words, "list");
    words_add_text(&call.words, listing->state);
    words_add_integer(&call.words, listing->source_count > 1 ? CLUSTER_PAGE_TASKS : PAGE_TASKS);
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
    ARRAY_FOREACH (struct source, source, listing->sources, listing->source_count) {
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
    buffer_append(&listing->shown, buffer_slice(&entry->shown));
    listing->shown_count++;
    listing->to_show--;
}

static void merge(struct rights *rights)
{
    struct listing *listing = CONTAINER_OF(rights, struct listing, rights);
    /* As with a pass, a short list is finished for a client that has only ended its output. */
    if (request_client_has_left(listing->request) && listing->examined > SHORT_LIST_TASKS && !listing->error)
        listing->error = alloc_printf("ERR the list was ended because the client closed its connection");
    while (listing->to_show > 0 && !listing->error) {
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
        listing->held -= found_tasks_drop_first(&source->entries);
        listing->examined++;
    }
    finish(listing, listing->error);
}

static void timeout_list(struct request *request)
{
    const struct given_argument *limit = given(request, "LIMIT");
    int64_t offset = limit ? limit->integer : 0, most = -1;
    if (limit && (offset < 0 || offset > UINT32_MAX || !slice_to_integer(limit->values.at[1], &most))) {
        request_fail(request, "ERR LIMIT value is not an integer or out of range");
        return;
    }
    size_t count = partition_count();
    bool redis_skips = count == 1 && verb_is_trusted(request);
    struct listing *listing = alloc_zeroed(sizeof *listing + count * sizeof(struct source));
    listing->request = request;
    listing->rights = (struct rights){.request = request, .access = ACCESS_PUSH_AND_READ, .resume = merge};
    listing->state = given(request, "DEAD") ? "dead" : given(request, "DELIVERED") ? "delivered" : "pending";
    *(redis_skips ? &listing->start_rank : &listing->to_skip) = offset;
    listing->to_show = most < 0 ? INT64_MAX : most; /* as in ZRANGE */
    listing->source_count = count;
    for (size_t i = 0; i < count; i++)
        listing->sources[i] = (struct source){.listing = listing, .slot = partition_slot(i)};
    merge(&listing->rights);
}

void list_start(void)
{
    static const struct argument arguments[] = {
        {.token = "DEAD"},
        {"DELIVERED", .flags = ARGUMENT_OR},
        {"LIMIT", ARGUMENT_INTEGER, "offset", .least = INT64_MIN, .second = "count"},
        {0},
    };
    static const struct subcommand row = {
        "LIST", timeout_list, VERB_READONLY,
        0,      arguments,    "Return the pending, dead or unacknowledged tasks, soonest first."};
    verb_add("TIMEOUT", &row, 1);
}

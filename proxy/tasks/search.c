#include "tasks/search.h"

#include "tasks/pack.h"
#include "tasks/partition.h"
#include "tasks/syntax.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    STEP_TASKS = 400, /* one or two milliseconds of Redis's time */
    DEFAULT_PAGE_TASKS = 100,
    PAGE_BYTES = 4 * 1024 * 1024,
    LONGEST_PATTERN = 1024,
};

static struct script search_script = {.source =
#include "tasks/search.lua.h"
};

static void take_step(struct search *search);

static void finish(struct search *search)
{
    struct buffer *reply = &search->request->reply;
    if (search->error) {
        resp_error(reply, "%s", search->error);
    } else if (search->kind->paged) {
        /* Past the last partition HSCAN's cursor is 0, and so is this one. */
        int64_t partitions = (int64_t)partition_count();
        char *cursor =
            alloc_printf("%" PRId64, search->cursor * partitions + (int64_t)search->partition % partitions);
        resp_array(reply, 2);
        resp_bulk_text(reply, cursor);
        resp_array(reply, (size_t)search->total);
        buffer_move(reply, &search->shown);
        free(cursor);
    } else {
        resp_integer(reply, search->total);
    }
    request_finish(search->request);
    buffer_free(&search->shown);
    rights_free(&search->rights);
    free(search->error);
    free(search);
}

static void note_error(struct search *search, const char *message)
{
    if (!search->error)
        search->error = alloc_printf("%s", message);
}

void search_take_result(void *context, const redisReply *result)
{
    struct search *search = context;
    if (value_is_error(result))
        note_error(search, result->str);
    search->total += value_integer(result);
    gather_arrive(&search->step);
}

static void step_ended(struct gather *step)
{
    struct search *search = CONTAINER_OF(step, struct search, step);
    if (search->error || search->partition == partition_count() || search->budget <= 0 ||
        buffer_size(&search->shown) > PAGE_BYTES || request_is_abandoned(search->request))
        finish(search);
    else
        take_step(search);
}

static void take_allowed(struct rights *rights)
{
    struct search *search = CONTAINER_OF(rights, struct search, rights);
    for (; search->found; found_tasks_drop_first(&search->found)) {
        const char *message = NULL;
        enum verdict verdict = search->error
                                   ? VERDICT_REFUSED
                                   : rights_check(rights, buffer_slice(&search->found->target), &message);
        if (verdict == VERDICT_AWAITED)
            return;
        if (verdict == VERDICT_FAILED)
            note_error(search, message);
        if (verdict == VERDICT_GRANTED)
            search->kind->take(search, search->found);
    }
    gather_end(&search->step);
}

static void step_read(void *context, const redisReply *reply)
{
    struct search *search = context;
    if (value_is_error(reply))
        note_error(search, reply->str);
    search->cursor = value_integer(value_at(reply, 0));
    search->partition += search->cursor == 0;
    search->budget -= value_integer(value_at(reply, 1));
    found_tasks_append(&search->found, value_at(reply, 2), search->request->protocol);
    gather_begin(&search->step, step_ended);
    take_allowed(&search->rights);
}

static void take_step(struct search *search)
{
    struct control_call call = partition_call(
        &search_script, (struct partition_key){search->request->db, partition_slot(search->partition)});
    call.probe = true;
    words_add_integer(&call.words, search->cursor);
    words_add_integer(&call.words, search->budget < STEP_TASKS ? search->budget : STEP_TASKS);
    words_add(&call.words, search->pattern);
    struct buffer values = {0};
    pack_bytes_or_nil(&values, search->queue);
    pack_bytes_or_nil(&values, search->state ? slice_of(search->state) : (struct slice){0});
    pack_boolean(&values, search->kind->paged);
    words_add(&call.words, buffer_slice(&values));
    buffer_free(&values);
    control_send(&call, step_read, search);
}

static bool read_cursor(struct search *search, struct slice text, struct buffer *error)
{
    int64_t cursor = 0, partitions = (int64_t)partition_count();
    if (!slice_to_integer(text, &cursor) || cursor < 0)
        return syntax_refuse(error, "invalid cursor");
    search->partition = (size_t)(cursor % partitions);
    search->cursor = cursor / partitions;
    search->budget = DEFAULT_PAGE_TASKS;
    return true;
}

static bool read_options(struct search *search, struct args args, struct buffer *error)
{
    enum {
        MATCH,
        QUEUE,
        STATE,
        COUNT,
        OPTION_COUNT
    };
    bool paged = search->kind->paged;
    const struct option options[] = {{{"MATCH"}, true},
                                     {{"QUEUE"}, true},
                                     {{"STATE"}, true},
                                     {{paged ? "COUNT" : NULL}, true},
                                     {{NULL}, false}};
    struct given given[OPTION_COUNT] = {[MATCH].value = SLICE("*")};
    if ((paged && !read_cursor(search, args.at[2], error)) ||
        !syntax_read(args, paged ? 3 : 2, options, given, error) ||
        !syntax_read_integer(given[COUNT], 1, INT64_MAX, &search->budget, error))
        return false;
    search->pattern = given[MATCH].value;
    search->queue = given[QUEUE].value;
    search->state = given[STATE].name ? syntax_state_named(given[STATE].value) : search->kind->default_state;
    if (given[STATE].name && !search->state)
        return syntax_refuse(error, "STATE is pending, delivered or dead, not '%.*s'",
                             SLICE_SHOWN(given[STATE].value));
    if (search->pattern.size > LONGEST_PATTERN)
        return syntax_refuse(error, "the MATCH pattern is longer than the limit of %d bytes",
                             LONGEST_PATTERN);
    if (!paged && args.count == 2)
        return syntax_refuse(error, "syntax error: a filter is needed: MATCH, QUEUE or STATE");
    return syntax_check_size("name of the queue", search->queue, error);
}

void search_start(struct request *request, const struct search_kind *kind)
{
    struct search *search = alloc_zeroed(sizeof *search);
    *search = (struct search){.request = request,
                              .kind = kind,
                              .rights = {.request = request, .reads = kind->reads, .resume = take_allowed},
                              .budget = INT64_MAX};
    struct buffer error = {0};
    if (read_options(search, request->args, &error)) {
        take_step(search);
    } else {
        free(search);
        syntax_fail(request, &error);
    }
}

static void show(struct search *search, struct found_task *task)
{
    buffer_move(&search->shown, &task->shown);
    search->total++;
}

void timeout_scan(struct request *request)
{
    static const struct search_kind kind = {.reads = true, .paged = true, .take = show};
    search_start(request, &kind);
}

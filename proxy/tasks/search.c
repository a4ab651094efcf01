/* search.c: finding tasks by filters, for SCAN, COUNT, CANCELALL and REQUEUEALL.
 *
 * A search is a pass (pass/pass.h) through each partition's hash of tasks. The script applies the filters,
 * except the glob: Redis's matcher can take seconds on one id, so it gets only the glob's literal start. The
 * proxy then leaves out the tasks of queues that the client's user may not touch, and hands the rest to the
 * command. CANCELALL and REQUEUEALL act on each step's tasks before the next, and their script checks that a
 * task is still in the queue and state in which it was found. */
#include "tasks/operation.h"

#include "base/glob.h"
#include "pass/walk.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>
#include <utlist.h>

enum {
    STEP_TASKS = 400, /* one or two milliseconds of Redis's time */
    DEFAULT_PAGE_TASKS = 100,
    PAGE_BYTES = 4 * 1024 * 1024,
};

static const char *const states[] = {"pending", "delivered", "dead", "failed"};

/* Tasks as the scripts return them */

// NOLINTNEXTLINE(misc-no-recursion): a task's failures are maps within its own.
static void write_value(struct buffer *out, int protocol, const redisReply *value)
{
    if (value->type == REDIS_REPLY_INTEGER) {
        resp_integer(out, value->integer);
    } else if (value->type == REDIS_REPLY_NIL) {
        resp_null(out, protocol);
    } else if (value->type == REDIS_REPLY_ARRAY) {
        resp_array(out, value_count(value));
        for (size_t i = 0; i < value_count(value); i++)
            describe_task(out, protocol, NULL, value_at(value, i));
    } else {
        resp_bulk(out, value_bytes(value));
    }
}

// NOLINTNEXTLINE(misc-no-recursion)
void describe_task(struct buffer *out, int protocol, const redisReply *id, const redisReply *description)
{
    size_t pairs = value_count(description) / 2;
    resp_map(out, protocol, pairs + (id != NULL));
    if (id) {
        resp_bulk_text(out, "id");
        resp_bulk(out, value_bytes(id));
    }
    for (size_t i = 0; i < 2 * pairs; i++)
        write_value(out, protocol, value_at(description, i));
}

static size_t size_of(const struct found_task *task)
{
    return buffer_size(&task->id) + buffer_size(&task->target) + buffer_size(&task->shown);
}

size_t found_tasks_append(struct found_task **list, const redisReply *page, int protocol)
{
    size_t bytes = 0;
    for (size_t i = 0; i < value_count(page); i++) {
        const redisReply *row = value_at(page, i);
        struct found_task *task = alloc_zeroed(sizeof *task);
        task->score = value_integer(value_at(row, 0));
        buffer_append(&task->id, value_bytes(value_at(row, 1)));
        buffer_append(&task->target, value_bytes(value_at(row, 2)));
        if (value_count(value_at(row, 3)) > 0)
            describe_task(&task->shown, protocol, value_at(row, 1), value_at(row, 3));
        DL_APPEND(*list, task);
        bytes += size_of(task);
    }
    return bytes;
}

size_t found_tasks_drop_first(struct found_task **list)
{
    struct found_task *task = *list;
    size_t bytes = size_of(task);
    DL_DELETE(*list, task);
    buffer_free(&task->id);
    buffer_free(&task->target);
    buffer_free(&task->shown);
    free(task);
    return bytes;
}

/* The search */

struct search_kind {
    struct pass_kind pass;
    enum access access;
    const char *default_state; /* if NULL, any */
    const char *action;        /* of actions.lua, to run on each task */
    uint64_t *counter;
    bool is_paged; /* it takes a cursor and COUNT, and replies with the next cursor and tasks */
};

struct search {
    const struct search_kind *kind;
    struct walk *walk;
    struct slice glob, queue;
    const char *state;
    struct rights rights;
    size_t partition;
    int64_t cursor; /* HSCAN's, in that partition */
    int64_t budget; /* tasks still to examine */
    struct found_task *found;
    struct gather actions;
    struct buffer shown;
};

static void step_ended(struct gather *actions)
{
    struct search *search = CONTAINER_OF(actions, struct search, actions);
    struct pass *pass = search->walk->pass;
    size_t size = buffer_size(&search->shown);
    search->walk->step.reached.finished = pass->error || search->partition == partition_count() ||
                                          search->budget <= 0 || size > PAGE_BYTES ||
                                          !request_may_hold(pass->request, size);
    walk_advance(search->walk);
}

static void acted(void *context, const redisReply *result)
{
    struct search *search = context;
    if (value_is_error(result))
        pass_note_error(search->walk->pass, result->str);
    search->walk->pass->affected += value_integer(result);
    if (search->kind->counter)
        *search->kind->counter += (uint64_t)value_integer(result);
    gather_arrive(&search->actions);
}

static void take(struct search *search, struct found_task *task)
{
    if (!search->kind->action) {
        buffer_move(&search->shown, &task->shown);
        search->walk->pass->affected++;
        return;
    }
    struct buffer values = {0};
    pack_bytes(&values, buffer_slice(&task->target));
    if (search->state)
        pack_bytes(&values, slice_of(search->state));
    gather_expect(&search->actions);
    task_batch_add(search->walk->db, search->kind->action, buffer_slice(&task->id), buffer_slice(&values),
                   acted, search);
    buffer_free(&values);
}

static void take_allowed(struct rights *rights)
{
    struct search *search = CONTAINER_OF(rights, struct search, rights);
    struct pass *pass = search->walk->pass;
    for (; search->found && !pass->error && !pass->stopping; found_tasks_drop_first(&search->found)) {
        const char *message = NULL;
        if (!glob_match(search->glob, buffer_slice(&search->found->id)))
            continue;
        enum verdict verdict = rights_check(rights, buffer_slice(&search->found->target), &message);
        if (verdict == VERDICT_AWAITED)
            return;
        if (verdict == VERDICT_FAILED)
            pass_note_error(pass, message);
        if (verdict == VERDICT_GRANTED)
            take(search, search->found);
    }
    gather_end(&search->actions);
}

static void take_found(struct walk *walk)
{
    struct search *search = walk->pass->state;
    gather_begin(&search->actions, step_ended);
    take_allowed(&search->rights);
}

static void step_read(struct walk *walk, const redisReply *reply)
{
    struct search *search = walk->pass->state;
    search->cursor = value_integer(value_at(reply, 0));
    search->partition += search->cursor == 0;
    walk->step.checked = value_integer(value_at(reply, 1));
    search->budget -= walk->step.checked;
    found_tasks_append(&search->found, value_at(reply, 2), walk->pass->request->protocol);
    if (search->kind->action && search->found)
        walk_permit(walk, take_found);
    else
        take_found(walk);
}

static void add_harmless_pattern(struct words *words, struct slice glob)
{
    struct buffer pattern = {0};
    size_t size = 0;
    while (size < glob.size && !strchr("*?[\\", glob.data[size]))
        size++;
    buffer_append(&pattern, (struct slice){glob.data, size});
    buffer_append(&pattern, SLICE("*"));
    words_add(words, buffer_slice(&pattern));
    buffer_free(&pattern);
}

static void step(struct walk *walk)
{
    struct search *search = walk->pass->state;
    struct control_call call =
        partition_call(&find_script, (struct partition_key){walk->db, partition_slot(search->partition)});
    call.probe = true;
    words_add_text(&call.words, "search");
    words_add_integer(&call.words, search->cursor);
    words_add_integer(&call.words, MIN(search->budget, STEP_TASKS));
    add_harmless_pattern(&call.words, search->glob);
    struct buffer filters = {0};
    pack_bytes_or_nil(&filters, search->queue);
    pack_bytes_or_nil(&filters, search->state ? slice_of(search->state) : (struct slice){0});
    pack_boolean(&filters, search->kind->is_paged);
    words_add(&call.words, buffer_slice(&filters));
    buffer_free(&filters);
    walk_send(walk, &call, step_read);
}

static void release(struct pass *pass)
{
    struct search *search = pass->state;
    while (search->found)
        found_tasks_drop_first(&search->found);
    buffer_free(&search->shown);
    rights_free(&search->rights);
}

static struct search *start_search(struct request *request, const struct search_kind *kind)
{
    struct pass *pass = pass_start(&kind->pass, request, false);
    struct search *search = pass->state;
    *search = (struct search){
        .kind = kind,
        .walk = pass_add_walk(pass, NULL, request->db),
        .glob = given_text(request, "MATCH", SLICE("*")),
        .queue = given_text(request, "QUEUE", (struct slice){0}),
        .state = given(request, "STATE") ? states[given_integer(request, "STATE", 0)] : kind->default_state,
        .rights = {.request = request, .access = kind->access, .resume = take_allowed},
        .budget = INT64_MAX,
    };
    for (size_t i = 0; i < partition_count(); i++)
        search->walk->size += partition_at(request->db, partition_slot(i))->task_count;
    return search;
}

#define SEARCH_PASS .state_size = sizeof(struct search), .step = step, .release = release
/* Applications ask these all day, so they are neither logged nor listed. */
#define LOOKING_PASS SEARCH_PASS, .outcome = "found", .only_looks = true, .is_upkeep = true

/* SCAN */

/* Past the last partition HSCAN's cursor is 0, and so is this one. */
static void answer_scan(struct pass *pass, struct request *request)
{
    struct search *search = pass->state;
    int64_t partitions = (int64_t)partition_count();
    char *cursor =
        alloc_printf("%" PRId64, search->cursor * partitions + (int64_t)search->partition % partitions);
    resp_array(&request->reply, 2);
    resp_bulk_text(&request->reply, cursor);
    resp_array(&request->reply, (size_t)pass->affected);
    buffer_move(&request->reply, &search->shown);
    free(cursor);
}

static void timeout_scan(struct request *request)
{
    static const struct search_kind kind = {
        {"task scan", LOOKING_PASS, .answer = answer_scan}, ACCESS_PUSH_AND_READ, .is_paged = true};
    int64_t cursor = given_integer(request, "cursor", 0), partitions = (int64_t)partition_count();
    struct search *search = start_search(request, &kind);
    search->partition = (size_t)(cursor % partitions);
    search->cursor = cursor / partitions;
    search->budget = given_integer(request, "COUNT", DEFAULT_PAGE_TASKS);
}

/* COUNT, where the sizes of the sorted sets answer it */

struct sum {
    struct request *request;
    struct gather partitions;
    int64_t total;
    char *error;
};

static void all_counted(struct gather *partitions)
{
    struct sum *sum = CONTAINER_OF(partitions, struct sum, partitions);
    if (sum->error)
        resp_error(&sum->request->reply, "%s", sum->error);
    else
        resp_integer(&sum->request->reply, sum->total);
    request_finish(sum->request);
    free(sum->error);
    free(sum);
}

static void partition_counted(void *context, const redisReply *reply)
{
    struct sum *sum = context;
    if (value_is_error(reply) && !sum->error)
        sum->error = alloc_printf("%s", reply->str);
    sum->total += value_integer(reply);
    gather_arrive(&sum->partitions);
}

static void count_state(struct request *request)
{
    struct sum *sum = alloc_zeroed(sizeof *sum);
    sum->request = request;
    gather_begin(&sum->partitions, all_counted);
    for (size_t i = 0; i < partition_count(); i++) {
        struct control_call call =
            partition_call(&find_script, (struct partition_key){request->db, partition_slot(i)});
        call.probe = true;
        words_add_text(&call.words, "count");
        words_add_text(&call.words, states[given_integer(request, "STATE", 0)]);
        gather_expect(&sum->partitions);
        control_send(&call, partition_counted, sum);
    }
    gather_end(&sum->partitions);
}

/* Without a filter it is like DBSIZE, which counts what the user may not see too. */
static void timeout_count(struct request *request)
{
    static const struct search_kind kind = {
        {"task count", LOOKING_PASS}, ACCESS_PUSH_AND_READ, .default_state = "pending"};
    struct slice state = given_text(request, "STATE", SLICE(""));
    bool names_only_a_set = request->args.count == 4 && state.size > 0 && !slice_is(state, "failed");
    if (request->args.count == 2 || (names_only_a_set && verb_is_trusted(request))) {
        struct words command = WORDS("DBSIZE");
        verb_require(request, &command, count_state);
    } else {
        start_search(request, &kind);
    }
}

/* CANCELALL and REQUEUEALL */

/* A count would pass for the whole job. */
static void answer_if_complete(struct pass *pass, struct request *request)
{
    if (pass->stopping)
        resp_error(&request->reply, "ERR the pass was ended by LCN STOP after %" PRId64 " tasks were %s",
                   pass->affected, pass->kind->outcome);
    else
        resp_integer(&request->reply, pass->affected);
}

static void act_on_all(struct request *request, const struct search_kind *kind)
{
    if (request->args.count == 2)
        request_fail(request, "ERR syntax error: a filter is needed: MATCH, QUEUE or STATE");
    else
        start_search(request, kind);
}

static void timeout_cancel_all(struct request *request)
{
    static const struct search_kind kind = {
        {"cancelall", "cancelled", SEARCH_PASS, .answer = answer_if_complete},
        .action = "cancel",
        .counter = &timeout_stats.cancelled};
    act_on_all(request, &kind);
}

static void timeout_requeue_all(struct request *request)
{
    static const struct search_kind kind = {
        {"requeueall", "requeued", SEARCH_PASS, .answer = answer_if_complete},
        .default_state = "dead",
        .action = "requeue"};
    act_on_all(request, &kind);
}

// clang-format off
#define FILTERS \
    MATCH_ARGUMENT, \
    {"QUEUE", ARGUMENT_KEY, "key", .most = LONGEST_TEXT}, \
    {"STATE", ARGUMENT_CHOICE, .name = "pending|delivered|dead|failed"}
// clang-format on

void search_start(void)
{
    static const struct argument filters[] = {FILTERS, {0}};
    static const struct argument scan[] = {{NULL, ARGUMENT_INTEGER, .name = "cursor"},
                                           FILTERS,
                                           {"COUNT", ARGUMENT_INTEGER, "n", .least = 1},
                                           {0}};
    static const struct subcommand rows[] = {
        {"SCAN", timeout_scan, VERB_READONLY, 0, scan,
         "Return the next cursor and some of the tasks that match, as SCAN does for keys."},
        {"COUNT", timeout_count, VERB_READONLY, 0, filters,
         "Return how many tasks match; without STATE, of the pending ones."},
        {"CANCELALL", timeout_cancel_all, 0, 0, filters,
         "Remove the tasks that match, and return how many. A filter is needed."},
        {"REQUEUEALL", timeout_requeue_all, 0, 0, filters,
         "Make the dead tasks that match due again, and return how many. A filter is needed."},
    };
    verb_add("TIMEOUT", rows, COUNT_OF(rows));
}

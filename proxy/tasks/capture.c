#include "tasks/capture.h"

#include "settings/settings.h"
#include "stamp/stamp.h"
#include "tasks/batch.h"
#include "tasks/element.h"
#include "tasks/schedule.h"
#include "tasks/stats.h"

static void push_and_hold(struct operation *operation);

static const struct operation_kind capture_kind = {
    .action = "set",
    .counter = &timeout_stats.captured,
    .run = push_and_hold,
    .pushes = true,
};

static void pushed_in_cluster(void *context, const redisReply *reply)
{
    struct operation *operation = context;
    if (value_is_error(reply)) {
        operation_fail(operation, reply->str);
        return;
    }
    operation->total = value_integer(value_at(reply, 1));
    operation_run(operation);
}

/* One script does both, except in a Cluster, where the list and the tasks are in different slots. */
static void push_and_hold(struct operation *operation)
{
    struct slice list = operation->request->args.at[1];
    struct control_call call =
        task_batch_call((struct partition_key){operation->request->db, topology_slot(list)});
    control_call_add_own_key(&call, OWN_STAMPS);
    control_call_add_key(&call, list);
    words_add_text(&call.words, "capture");
    words_add_integer(&call.words, !stamp_is_exempt(list));
    words_add_integer(&call.words, (int64_t)operation->plain_elements.count);
    words_add_all(&call.words, &operation->plain_elements);
    if (topology_is_cluster()) {
        schedule_reserve_queue(operation);
        control_send(&call, pushed_in_cluster, operation);
    } else {
        operation_run_in(operation, &call);
    }
}

static void hold(struct operation *operation, struct schedule *task, double ttl, struct buffer *error)
{
    if (ttl * 1000 > (double)LATEST_DEADLINE_MS) {
        buffer_printf(error, "ERR the ttl of task '%.*s' is after the year 9999; it must be in Unix seconds",
                      SLICE_SHOWN(task->id));
    } else if (schedule_check(task, error)) {
        task->deadline = (struct deadline){syntax_seconds_to_ms(ttl), .absolute = true};
        schedule_add(task, operation);
    }
}

static void take_element(struct operation *operation, struct slice element, struct buffer *error)
{
    struct buffer id = {0};
    double ttl = 0;
    if (element_read_task(element, &id, &ttl)) {
        struct schedule task = {.id = buffer_slice(&id),
                                .target_kind = TARGET_LIST,
                                .queue = operation->request->args.at[1],
                                .payload = element,
                                .raw = true};
        hold(operation, &task, ttl, error);
    } else {
        words_add(&operation->plain_elements, element);
    }
    buffer_free(&id);
}

static void capture(struct request *request)
{
    struct operation *operation = operation_new(request, &capture_kind, request->args.count - 2);
    struct buffer error = {0};
    for (size_t i = 2; i < request->args.count && buffer_size(&error) == 0; i++)
        take_element(operation, request->args.at[i], &error);
    if (buffer_size(&error) == 0) {
        operation_start(operation);
        return;
    }
    buffer_append(&error, (struct slice){"", 1});
    operation_fail(operation, buffer_slice(&error).data);
    buffer_free(&error);
}

static bool is_captured(struct slice list)
{
    for (size_t i = 0; i < settings->timeout_captures.count; i++)
        if (slice_equal(list, settings->timeout_captures.at[i]))
            return true;
    return false;
}

/* An LPUSH without a task stays an ordinary write. */
static bool holds_a_task(struct args args)
{
    if (args.count < 3 || !is_captured(args.at[1]))
        return false;
    struct buffer id = {0};
    double ttl = 0;
    bool found = false;
    for (size_t i = 2; i < args.count && !found; i++)
        found = element_read_task(args.at[i], &id, &ttl);
    buffer_free(&id);
    return found;
}

void capture_start(void)
{
    static const struct verb verb = {
        .name = "LPUSH", .arity = -3, .flags = VERB_IN_MULTI | VERB_SELF_ORDERED, .run = capture};
    verb_intercept("lpush", holds_a_task, &verb);
}

/* commands.c: each handler packs its row's values in the order that its function in actions.lua takes them.
 */
#include "tasks/commands.h"

#include "tasks/pack.h"
#include "tasks/schedule.h"
#include "tasks/stats.h"

void timeout_set(struct request *request)
{
    static const struct operation_kind kind = {
        .action = "set", .counter = &timeout_stats.scheduled, .run = schedule_run, .reply = schedule_reply};
    struct schedule schedule;
    struct buffer error = {0};
    if (!schedule_parse(request->args, &schedule, &error)) {
        syntax_fail(request, &error);
        return;
    }
    struct operation *operation = operation_new(request, &kind, 1);
    schedule_add(&schedule, operation);
    operation_start(operation);
}

static void run_on_ids(struct request *request, const struct operation_kind *kind)
{
    struct operation *operation = operation_new(request, kind, request->args.count - 2);
    for (size_t i = 2; i < request->args.count; i++)
        operation_add_row(operation, request->args.at[i]);
    operation_start(operation);
}

/* Takes the values. */
static void run_on_id(struct request *request, const struct operation_kind *kind, struct buffer *values)
{
    struct operation *operation = operation_new(request, kind, 1);
    buffer_move(&operation_add_row(operation, request->args.at[2])->values, values);
    operation_start(operation);
}

static void reply_to_get(struct request *request, int64_t found)
{
    if (!found)
        resp_null(&request->reply, request->protocol);
}

void timeout_get(struct request *request)
{
    static const struct operation_kind kind = {.action = "get", .reads = true, .reply = reply_to_get};
    run_on_ids(request, &kind);
}

void timeout_cancel(struct request *request)
{
    static const struct operation_kind kind = {.action = "cancel", .counter = &timeout_stats.cancelled};
    run_on_ids(request, &kind);
}

void timeout_requeue(struct request *request)
{
    static const struct operation_kind kind = {.action = "requeue"};
    run_on_ids(request, &kind);
}

void timeout_reschedule(struct request *request)
{
    enum {
        DEADLINE,
        CONDITION,
        OPTION_COUNT
    };
    static const struct option options[] = {{{DEADLINE_NAMES}, true}, {{"GT", "LT"}, false}, {{NULL}, false}};
    static const struct operation_kind kind = {.action = "reschedule"};
    struct given given[OPTION_COUNT] = {0};
    struct deadline deadline = {0};
    struct buffer error = {0}, values = {0};
    if (!syntax_read(request->args, 3, options, given, &error) ||
        !syntax_read_deadline(given[DEADLINE], &deadline, &error)) {
        syntax_fail(request, &error);
        return;
    }
    /* Five words hold a deadline, or else both GT and LT. */
    assert(given[DEADLINE].name);
    pack_boolean(&values, syntax_gave(given[CONDITION], "GT"));
    pack_boolean(&values, syntax_gave(given[CONDITION], "LT"));
    pack_boolean(&values, deadline.absolute);
    pack_integer(&values, deadline.ms);
    run_on_id(request, &kind, &values);
}

/* What a worker says of a delivery */

void timeout_ack(struct request *request)
{
    static const struct operation_kind kind = {.action = "ack", .counter = &timeout_stats.acknowledged};
    struct buffer values = {0};
    pack_token(&values, request->args.at[3]);
    run_on_id(request, &kind, &values);
}

void timeout_extend(struct request *request)
{
    static const struct operation_kind kind = {.action = "extend", .counter = &timeout_stats.extended};
    struct buffer error = {0}, values = {0};
    int64_t duration_ms = 0;
    if (!syntax_read_duration((struct given){"EXTEND", request->args.at[4]}, 1, &duration_ms, &error)) {
        syntax_fail(request, &error);
        return;
    }
    pack_token(&values, request->args.at[3]);
    pack_integer(&values, duration_ms);
    run_on_id(request, &kind, &values);
}

/* The table's first option is REASON, and its second, if it has one, DELAY. */
static void report_failure(struct request *request, const struct operation_kind *kind,
                           const struct option *options)
{
    enum {
        REASON,
        DELAY,
        OPTION_COUNT
    };
    struct given given[OPTION_COUNT] = {0};
    struct buffer error = {0}, values = {0};
    int64_t delay_ms = 0;
    if (!syntax_read(request->args, 4, options, given, &error) ||
        !syntax_check_size("REASON", given[REASON].value, &error) ||
        !syntax_read_duration(given[DELAY], 0, &delay_ms, &error)) {
        syntax_fail(request, &error);
        return;
    }
    pack_token(&values, request->args.at[3]);
    pack_bytes_or_nil(&values, given[REASON].value);
    if (given[DELAY].name)
        pack_integer(&values, delay_ms);
    run_on_id(request, kind, &values);
}

void timeout_nack(struct request *request)
{
    static const struct option options[] = {{{"REASON"}, true}, {{"DELAY"}, true}, {{NULL}, false}};
    static const struct operation_kind kind = {.action = "nack", .counter = &timeout_stats.nacked};
    report_failure(request, &kind, options);
}

void timeout_fail(struct request *request)
{
    static const struct option options[] = {{{"REASON"}, true}, {{NULL}, false}};
    static const struct operation_kind kind = {.action = "fail", .counter = &timeout_stats.failed};
    report_failure(request, &kind, options);
}

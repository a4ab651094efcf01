/* commands.c: the subcommands that read or change tasks named by id. Each handler packs its row's values in
 * the order that its function in actions.lua takes them. */
#include "tasks/operation.h"

#include "settings/units.h"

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

static void timeout_get(struct request *request)
{
    static const struct operation_kind kind = {"get", ACCESS_PUSH_AND_READ, .reply = reply_to_get};
    run_on_ids(request, &kind);
}

static void timeout_cancel(struct request *request)
{
    static const struct operation_kind kind = {"cancel", .counter = &timeout_stats.cancelled};
    run_on_ids(request, &kind);
}

static void timeout_requeue(struct request *request)
{
    static const struct operation_kind kind = {.action = "requeue"};
    run_on_ids(request, &kind);
}

static void timeout_run(struct request *request)
{
    static const struct operation_kind kind = {.action = "run"};
    run_on_ids(request, &kind);
}

static void timeout_reschedule(struct request *request)
{
    static const struct operation_kind kind = {.action = "reschedule"};
    struct deadline deadline;
    struct buffer values = {0};
    if (!given_deadline(request, &deadline))
        return;
    pack_boolean(&values, given(request, "GT") != NULL);
    pack_boolean(&values, given(request, "LT") != NULL);
    pack_boolean(&values, deadline.absolute);
    pack_integer(&values, deadline.ms);
    run_on_id(request, &kind, &values);
}

/* What a worker says of a delivery */

static void timeout_ack(struct request *request)
{
    static const struct operation_kind kind = {"ack", ACCESS_POP_OR_PUSH,
                                               .counter = &timeout_stats.acknowledged};
    struct buffer values = {0};
    pack_token(&values, request->args.at[3]);
    run_on_id(request, &kind, &values);
}

static void timeout_extend(struct request *request)
{
    static const struct operation_kind kind = {"extend", ACCESS_POP_OR_PUSH,
                                               .counter = &timeout_stats.extended};
    struct buffer values = {0};
    int64_t duration_ms = 0;
    struct slice duration = request->args.at[4];
    if (!units_parse_duration(duration, &duration_ms) || duration_ms < 1 || duration_ms > LONGEST_DELAY_MS) {
        const char *ambiguity = units_duration_ambiguity(duration);
        request_fail(request, "ERR EXTEND %.*s: %s", SLICE_SHOWN(duration),
                     ambiguity ? ambiguity
                               : "not a duration from 1ms to 100 years, such as 500ms, 30s or 2h");
        return;
    }
    pack_token(&values, request->args.at[3]);
    pack_integer(&values, duration_ms);
    run_on_id(request, &kind, &values);
}

static void report_failure(struct request *request, const struct operation_kind *kind)
{
    struct buffer values = {0};
    pack_token(&values, request->args.at[3]);
    pack_bytes_or_nil(&values, given_text(request, "REASON", (struct slice){0}));
    if (given(request, "DELAY"))
        pack_integer(&values, given_integer(request, "DELAY", 0));
    run_on_id(request, kind, &values);
}

static void timeout_nack(struct request *request)
{
    static const struct operation_kind kind = {"nack", ACCESS_POP_OR_PUSH, .counter = &timeout_stats.nacked};
    report_failure(request, &kind);
}

static void timeout_fail(struct request *request)
{
    static const struct operation_kind kind = {"fail", ACCESS_POP_OR_PUSH, .counter = &timeout_stats.failed};
    report_failure(request, &kind);
}

// clang-format off
#define ID {NULL, ARGUMENT_TEXT, .name = "id"}
#define DELIVERY ID, {NULL, ARGUMENT_TEXT, .name = "token"}
#define REASON {"REASON", ARGUMENT_TEXT, "text", .most = LONGEST_TEXT}
// clang-format on

void commands_start(void)
{
    enum {
        BY_ID = VERB_IN_MULTI | VERB_SELF_ORDERED,
    };
    static const struct argument id[] = {ID, {0}};
    static const struct argument ids[] = {{NULL, ARGUMENT_TEXT, "id", .flags = ARGUMENT_REPEATS}, {0}};
    static const struct argument reschedule[] = {
        ID, DEADLINE_ARGUMENTS(ARGUMENT_REQUIRED), {.token = "GT"}, {"LT", .flags = ARGUMENT_OR}, {0}};
    static const struct argument ack[] = {DELIVERY, {0}};
    static const struct argument extend[] = {DELIVERY, {NULL, ARGUMENT_TEXT, .name = "duration"}, {0}};
    static const struct argument nack[] = {
        DELIVERY, {"DELAY", ARGUMENT_DURATION, "duration", .most = LONGEST_DELAY_MS}, REASON, {0}};
    static const struct argument fail[] = {DELIVERY, REASON, {0}};
    static const struct subcommand rows[] = {
        /* Not pipelined: replies may be large, and the control connection cannot wait for a slow reader. */
        {"GET", timeout_get, VERB_READONLY, 0, id, "Return a task's options, state, attempt and failures."},
        {"RESCHEDULE", timeout_reschedule, BY_ID, 0, reschedule,
         "Move the deadline of a pending task, and keep all else. Return 1 if it moved."},
        {"CANCEL", timeout_cancel, BY_ID, 0, ids,
         "Remove tasks in any state, and return how many there were."},
        {"RUN", timeout_run, VERB_SELF_ORDERED, 0, ids,
         "Make tasks due now that are pending, backing off or dead, and return how many. Schedules stay."},
        {"REQUEUE", timeout_requeue, VERB_SELF_ORDERED, 0, ids,
         "Make dead tasks due again, and return how many there were."},
        {"ACK", timeout_ack, BY_ID, 0, ack,
         "End the retries of a delivered task. Return 0 if the token is not of its current firing."},
        {"EXTEND", timeout_extend, BY_ID, 0, extend,
         "Give the worker this long from now. Return 0 if the token is not the latest."},
        {"NACK", timeout_nack, BY_ID, 0, nack,
         "Give a task back for its next attempt. Return 0 if the token is not the latest."},
        {"FAIL", timeout_fail, BY_ID, 0, fail,
         "Give up on a firing, whatever attempts are left. Return 0 if the token is not the latest."},
    };
    verb_add("TIMEOUT", rows, COUNT_OF(rows));
}

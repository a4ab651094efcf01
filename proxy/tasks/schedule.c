/* schedule.c: TIMEOUT SET; TIMEOUT RESTORE, which sets a task from its map; and TIMEOUT TICKS, which shows
 * when a calendar would fire. */
#include "tasks/operation.h"

#include "base/loop.h"
#include "base/text.h"
#include "settings/settings.h"
#include "tasks/calendar.h"
#include "upstream/facts.h"

#include <jansson.h>
#include <math.h>

enum {
    DEFAULT_ATTEMPTS = 10,
    LARGEST_BACKOFF = 1000,
    FAILURES_KEPT = 5,
    DEFAULT_TICKS = 5,
    MOST_TICKS = 100,
};

static PRINTF_LIKE(2) bool refuse(struct buffer *error, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    buffer_append(error, SLICE("ERR "));
    buffer_vprintf(error, format, values);
    va_end(values);
    return false;
}

static void fail_with(struct request *request, struct buffer *error)
{
    request_fail(request, "%.*s", (int)buffer_size(error), buffer_slice(error).data);
    buffer_free(error);
}

/* Any task that is set */

static bool redis_may_evict_tasks(void)
{
    for (size_t i = 0; facts.may_evict_own_keys && i < topology_master_count(); i++) {
        const struct server_facts *server = facts_of(topology_master(i));
        if (server->may_evict_own_keys && server->max_memory > 0)
            return true;
    }
    return false;
}

bool schedule_check(const struct schedule *schedule, struct buffer *error)
{
    if (schedule->id.size > LONGEST_TEXT || schedule->queue.size > LONGEST_TEXT)
        return refuse(error, "the %s is longer than the limit of %d bytes",
                      schedule->id.size > LONGEST_TEXT ? "id" : "name of the queue", LONGEST_TEXT);
    if ((int64_t)schedule->payload.size > settings->timeout_max_payload)
        return refuse(error, "the payload is larger than the limit of %lld bytes (timeout-max-payload)",
                      (long long)settings->timeout_max_payload);
    if (own_key_is(schedule->queue))
        return refuse(error, "keys that start with '" OWN_PREFIX "' are reserved and cannot be a queue");
    if (!schedule->raw && !(utf8_is_valid(schedule->id) && utf8_is_valid(schedule->payload)))
        return refuse(error, "the %s is not valid UTF-8, which only RAW can deliver",
                      utf8_is_valid(schedule->id) ? "payload" : "id");
    if (!settings->timeout_allow_eviction && redis_may_evict_tasks())
        return refuse(error,
                      "Redis has a maxmemory with an allkeys-* policy, so it may evict the task before it "
                      "fires. Give it noeviction or a volatile-* policy, or accept the risk with "
                      "timeout-allow-eviction yes");
    return true;
}

/* In the order that plan_of in store.lua reads. Every task stores its plan, so what is unused at the end is
 * left out. */
static void pack_plan(struct buffer *out, const struct schedule *schedule, const struct operation *operation)
{
    struct buffer plan = {0};
    pack_bytes(&plan, buffer_slice(&operation->target));
    operation_pack_user(operation, &plan);
    pack_boolean(&plan, schedule->raw);
    pack_integer_or_nil(&plan, schedule->every_ms);
    bool has_rare_options =
        schedule->max_delay_ms || schedule->jitter > 0 || schedule->no_overlap || schedule->cron.data;
    if (schedule->retry_ms || has_rare_options) {
        pack_integer_or_nil(&plan, schedule->retry_ms);
        pack_integer_or_nil(&plan, schedule->retry_ms ? schedule->attempts : 0);
    }
    if (schedule->backoff > 1 || has_rare_options)
        pack_double(&plan, schedule->backoff);
    if (has_rare_options) {
        pack_integer_or_nil(&plan, schedule->max_delay_ms);
        if (schedule->jitter > 0)
            pack_double(&plan, schedule->jitter);
        else
            pack_nil(&plan);
        pack_boolean(&plan, schedule->no_overlap);
        pack_bytes_or_nil(&plan, schedule->cron);
        pack_bytes_or_nil(&plan, schedule->zone);
    }
    pack_bytes(out, buffer_slice(&plan));
    buffer_free(&plan);
}

/* In the order that set.lua reads. */
void schedule_pack(const struct schedule *schedule, struct task_row *row)
{
    struct operation *operation = row->operation;
    if (buffer_size(&operation->target) == 0)
        target_write(&operation->target, schedule->target_kind, schedule->queue);
    struct buffer *values = &row->values;
    pack_boolean(values, schedule->only_if_new);
    pack_boolean(values, schedule->only_if_present);
    pack_boolean(values, schedule->deadline.absolute);
    pack_integer(values, schedule->deadline.ms);
    pack_integer_or_nil(values, schedule->clock_guess_ms);
    pack_plan(values, schedule, operation);
    if (schedule->payload.data)
        pack_bytes(values, schedule->payload);
}

void schedule_reserve_queue(const struct operation *operation)
{
    static struct buffer last_queue;
    static int last_db;
    static int64_t repeat_at_us;
    struct slice queue = target_queue(buffer_slice(&operation->target));
    if (!topology_is_cluster() || (slice_equal(queue, buffer_slice(&last_queue)) &&
                                   operation->request->db == last_db && loop_now_us() < repeat_at_us))
        return;
    buffer_free(&last_queue);
    buffer_append(&last_queue, queue);
    last_db = operation->request->db;
    repeat_at_us = loop_now_us() + SECOND_US;

    struct control_call call = queue_call(&upkeep_script, operation->request->db, queue);
    words_add_text(&call.words, "reserve");
    control_send(&call, NULL, NULL);
}

static void run_schedule(struct operation *operation)
{
    schedule_reserve_queue(operation);
    operation_run(operation);
}

static void reply_to_schedule(struct request *request, int64_t set)
{
    if (set)
        resp_status(&request->reply, "OK");
    else
        resp_null(&request->reply, request->protocol);
}

/* The options that SET and RESTORE share. In a map a flag has the value 0 or 1. */

static bool given_flag(const struct request *request, const char *token)
{
    const struct given_argument *flag = given(request, token);
    return flag && (flag->values.count == 0 || flag->integer);
}

static double given_number(const struct request *request, const char *token, double otherwise)
{
    const struct given_argument *number = given(request, token);
    return number ? number->number : otherwise;
}

static struct schedule read_options(const struct request *request)
{
    return (struct schedule){
        .id = request->args.at[2],
        .queue = given_text(request, "QUEUE", settings->timeout_queue),
        .target_kind = given_flag(request, "RIGHT") ? TARGET_LIST_RIGHT : TARGET_LIST,
        .payload = given_text(request, "PAYLOAD", (struct slice){0}),
        .raw = given_flag(request, "RAW"),
        .every_ms = given_integer(request, "EVERY", 0),
        .cron = given_text(request, "CRON", (struct slice){0}),
        .zone = given_text(request, "TZ", (struct slice){0}),
        .no_overlap = given_flag(request, "NOOVERLAP"),
        .retry_ms = given_integer(request, "RETRY", 0),
        .backoff = given_number(request, "BACKOFF", 1),
        .attempts = given_integer(request, "ATTEMPTS", DEFAULT_ATTEMPTS),
        .max_delay_ms = given_integer(request, "MAXDELAY", 0),
        .jitter = given_number(request, "JITTER", 0),
    };
}

static bool check_combination(const struct request *request, const struct schedule *task,
                              struct buffer *error)
{
    static const char *const need_retry[] = {"BACKOFF", "ATTEMPTS", "MAXDELAY", "JITTER"};
    if (task->raw && task->retry_ms)
        return refuse(error,
                      "RAW and RETRY options at the same time are not compatible: a RAW element has no "
                      "room for a token");
    if (task->raw && !task->payload.data)
        return refuse(error, "syntax error: RAW needs a PAYLOAD");
    for (size_t i = 0; i < COUNT_OF(need_retry) && !task->retry_ms; i++)
        if (given(request, need_retry[i]))
            return refuse(error, "syntax error: %s needs RETRY", need_retry[i]);
    if (task->no_overlap && !(task->retry_ms && (task->every_ms || task->cron.data)))
        return refuse(error, "syntax error: NOOVERLAP needs %s", task->retry_ms ? "EVERY or CRON" : "RETRY");
    if (task->zone.data && !task->cron.data)
        return refuse(error, "syntax error: TZ needs CRON");
    if (task->every_ms && task->cron.data)
        return refuse(error, "syntax error: CRON and EVERY options at the same time are not compatible");
    if (task->target_kind == TARGET_STREAM && given_flag(request, "RIGHT"))
        return refuse(error, "syntax error: STREAM and RIGHT options at the same time are not compatible");
    return true;
}

static bool find_first_tick(struct schedule *task, bool is_stored, struct buffer *error)
{
    struct calendar calendar = {task->cron, task->zone, is_stored};
    if (!task->cron.data)
        return true;
    if (!calendar_settle_zone(&calendar, error))
        return false;
    task->cron = calendar.expression;
    task->zone = calendar.zone;
    task->clock_guess_ms = redis_clock_guess_ms();
    task->deadline.absolute = true;
    return calendar_next_tick(&calendar, task->clock_guess_ms, &task->deadline.ms, error) == CALENDAR_FOUND;
}

/* SET */

int64_t seconds_to_ms(long double seconds)
{
    return seconds > 0 ? (llroundl(seconds * 1e6L) + 999) / 1000 : 0;
}

bool given_deadline(struct request *request, struct deadline *deadline)
{
    const struct given_argument *found = given(request, "EX");
    found = found ? found : given(request, "PX");
    found = found ? found : given(request, "PXAT");
    found = found ? found : given(request, "EXAT");
    const char *name = found->argument->token;
    bool in_seconds = name[0] == 'E', absolute = name[2] == 'A';
    int64_t whole = 0, most = (absolute ? LATEST_DEADLINE_MS : LONGEST_DELAY_MS) / (in_seconds ? 1000 : 1);
    bool is_whole = slice_to_integer(found->text, &whole);
    long double time = (long double)whole;
    if (!is_whole && !(in_seconds && argument_read_number(found->text, &time))) {
        request_fail(request, "ERR %s value is not an integer%s or out of range", name,
                     in_seconds ? " or a fraction," : "");
        return false;
    }
    if (time > (long double)most || (absolute && time < 0)) {
        request_fail(request, "ERR invalid expire time: %s must be %s %lld", name,
                     absolute ? "between 0 and" : "at most", (long long)most);
        return false;
    }
    *deadline = (struct deadline){in_seconds || time < 0 ? seconds_to_ms(time) : whole, absolute};
    return true;
}

static void timeout_set(struct request *request)
{
    static const struct operation_kind kind = {.action = "set",
                                               .counter = &timeout_stats.scheduled,
                                               .run = run_schedule,
                                               .reply = reply_to_schedule};
    struct schedule task = read_options(request);
    struct buffer error = {0};
    task.only_if_new = given(request, "NX") != NULL;
    task.only_if_present = given(request, "XX") != NULL;
    if (given(request, "STREAM")) {
        task.queue = given(request, "STREAM")->text;
        task.target_kind = TARGET_STREAM;
    }
    if (!task.cron.data && !given_deadline(request, &task.deadline))
        return;
    if (!check_combination(request, &task, &error) || !find_first_tick(&task, false, &error) ||
        !schedule_check(&task, &error)) {
        fail_with(request, &error);
        return;
    }
    struct operation *operation = operation_new(request, &kind, 1);
    schedule_pack(&task, operation_add_row(operation, task.id));
    operation_start(operation);
}

/* RESTORE */

static bool pack_failures(struct slice text, struct buffer *out, struct buffer *error)
{
    json_t *failures = json_loadb(text.data, text.size, JSON_ALLOW_NUL, NULL);
    bool is_valid = json_is_array(failures) && json_array_size(failures) <= FAILURES_KEPT;
    pack_short_array(out, json_array_size(failures));
    for (size_t i = 0; is_valid && i < json_array_size(failures); i++) {
        json_int_t time_ms = 0, attempt = 0;
        struct slice reason = SLICE("");
        is_valid = json_unpack(json_array_get(failures, i), "{s:I, s:I, s:s%}", "time", &time_ms, "attempt",
                               &attempt, "reason", &reason.data, &reason.size) == 0 &&
                   time_ms >= 0 && time_ms <= LATEST_DEADLINE_MS && attempt >= 0 && attempt <= MOST_ATTEMPTS;
        pack_short_array(out, 3);
        pack_integer(out, time_ms);
        pack_integer(out, attempt);
        pack_bytes(out, reason);
    }
    json_decref(failures);
    return is_valid || refuse(error,
                              "failures is not a JSON array of up to %d objects, each with time, attempt "
                              "and reason",
                              FAILURES_KEPT);
}

/* How far the task had come, in the order that `restore` in actions.lua reads. */
static bool pack_progress(const struct request *request, const struct schedule *task, struct buffer *out,
                          struct buffer *error)
{
    static const char *const states[] = {"pending", "delivered", "dead"};
    const char *state = states[given_integer(request, "state", 0)];
    int64_t attempt = given_integer(request, "attempt", 0);
    if (!given(request, "deadline"))
        return refuse(error, "syntax error: the map needs a deadline");
    if (strcmp(state, "delivered") == 0 && (!task->retry_ms || attempt == 0))
        return refuse(error, "a delivered task needs retry, and an attempt of 1 or more");
    pack_bytes(out, slice_of(state));
    pack_integer(out, given_integer(request, "deadline", 0));
    pack_integer(out, attempt);
    pack_integer_or_nil(out, given_integer(request, "next_at", 0));
    pack_integer_or_nil(out, given_integer(request, "next_tick", 0));
    pack_bytes_or_nil(out, given_text(request, "reason", (struct slice){0}));
    pack_integer_or_nil(out, given_integer(request, "failed_ticks", 0));
    pack_boolean(out, given_flag(request, "failed"));
    pack_boolean(out, given_flag(request, "backing_off"));
    pack_token(out, given_text(request, "token", SLICE("")));
    return pack_failures(given_text(request, "failures", SLICE("[]")), out, error);
}

static void timeout_restore(struct request *request)
{
    static const struct operation_kind kind = {.action = "restore",
                                               .counter = &timeout_stats.scheduled,
                                               .run = run_schedule,
                                               .reply = reply_to_schedule};
    struct schedule task = read_options(request);
    struct buffer error = {0}, progress = {0};
    task.only_if_new = true;
    task.deadline = (struct deadline){given_integer(request, "deadline", 0), .absolute = true};
    if (given_integer(request, "type", 0))
        task.target_kind = TARGET_STREAM;
    if (check_combination(request, &task, &error) && find_first_tick(&task, true, &error) &&
        schedule_check(&task, &error) && pack_progress(request, &task, &progress, &error)) {
        struct operation *operation = operation_new(request, &kind, 1);
        struct task_row *row = operation_add_row(operation, task.id);
        pack_bytes(&row->values, buffer_slice(&progress));
        schedule_pack(&task, row);
        operation_start(operation);
    } else {
        fail_with(request, &error);
    }
    buffer_free(&progress);
}

/* TICKS */

static void show_ticks(struct request *request)
{
    struct calendar calendar = {request->args.at[2], given_text(request, "TZ", (struct slice){0}), false};
    int64_t time_ms = given_integer(request, "AFTER", redis_clock_guess_ms());
    int64_t count = given_integer(request, "COUNT", DEFAULT_TICKS);
    struct buffer error = {0};
    bool is_valid = calendar_settle_zone(&calendar, &error);
    resp_array(&request->reply, (size_t)count);
    for (; is_valid && count > 0; count--) {
        is_valid = calendar_next_tick(&calendar, time_ms, &time_ms, &error) == CALENDAR_FOUND;
        resp_integer(&request->reply, time_ms);
    }
    if (is_valid)
        request_finish(request);
    else
        fail_with(request, &error);
}

static void timeout_ticks(struct request *request)
{
    struct words command = WORDS("TIME");
    verb_require(request, &command, show_ticks);
}

// clang-format off
#define SHARED_ARGUMENTS \
    {"BACKOFF", ARGUMENT_NUMBER, "factor", .least = 1, .most = LARGEST_BACKOFF}, \
    {"ATTEMPTS", ARGUMENT_INTEGER, "n", .least = 1, .most = MOST_ATTEMPTS}, \
    {"JITTER", ARGUMENT_NUMBER, "fraction", .most = 1}, \
    {"TZ", ARGUMENT_TEXT, .name = "zone"}
// clang-format on

static const struct argument set_arguments[] = {
    {NULL, ARGUMENT_TEXT, .name = "id"},
    {"CRON", ARGUMENT_TEXT, "expression", .flags = ARGUMENT_REQUIRED},
    DEADLINE_ARGUMENTS(ARGUMENT_OR),
    {"QUEUE", ARGUMENT_KEY, .name = "key"},
    {"STREAM", ARGUMENT_KEY, "key", .flags = ARGUMENT_OR},
    {"PAYLOAD", ARGUMENT_TEXT, .name = "bytes"},
    DURATION_ARGUMENT("RETRY"),
    DURATION_ARGUMENT("MAXDELAY"),
    SHARED_ARGUMENTS,
    DURATION_ARGUMENT("EVERY"),
    {.token = "NOOVERLAP"},
    {.token = "RIGHT"},
    {.token = "RAW"},
    {.token = "NX"},
    {"XX", .flags = ARGUMENT_OR},
    {0},
};

/* The fields of a task's map. */
static const struct argument restore_arguments[] = {
    {NULL, ARGUMENT_TEXT, .name = "id"},
    {"deadline", ARGUMENT_INTEGER, "unix-ms", .most = LATEST_DEADLINE_MS},
    {"QUEUE", ARGUMENT_KEY, "key", .flags = ARGUMENT_REQUIRED},
    {"type", ARGUMENT_CHOICE, .name = "list|stream"},
    {"PAYLOAD", ARGUMENT_TEXT, .name = "bytes"},
    {"RETRY", ARGUMENT_INTEGER, "ms", .least = 1, .most = LONGEST_DELAY_MS},
    {"MAXDELAY", ARGUMENT_INTEGER, "ms", .least = 1, .most = LONGEST_DELAY_MS},
    SHARED_ARGUMENTS,
    {"EVERY", ARGUMENT_INTEGER, "ms", .least = 1, .most = LONGEST_DELAY_MS},
    {"CRON", ARGUMENT_TEXT, .name = "expression"},
    {"NOOVERLAP", ARGUMENT_INTEGER, "flag", .most = 1},
    {"RIGHT", ARGUMENT_INTEGER, "flag", .most = 1},
    {"RAW", ARGUMENT_INTEGER, "flag", .most = 1},
    {"state", ARGUMENT_CHOICE, .name = "pending|delivered|dead"},
    {"attempt", ARGUMENT_INTEGER, "n", .most = MOST_ATTEMPTS},
    {"token", ARGUMENT_TEXT, .name = "token"},
    {"backing_off", ARGUMENT_INTEGER, "flag", .most = 1},
    {"next_at", ARGUMENT_INTEGER, "unix-ms", .most = LATEST_DEADLINE_MS},
    {"next_tick", ARGUMENT_INTEGER, "unix-ms", .most = LATEST_DEADLINE_MS},
    {"reason", ARGUMENT_TEXT, "text", .most = LONGEST_TEXT},
    {"failures", ARGUMENT_TEXT, "json", .most = LONGEST_TEXT},
    {"failed_ticks", ARGUMENT_INTEGER, "n", .most = LATEST_DEADLINE_MS},
    {"failed", ARGUMENT_INTEGER, "flag", .most = 1},
    {"ID", ARGUMENT_TEXT, .name = "ignored"},
    {0},
};

static const struct argument ticks_arguments[] = {
    {NULL, ARGUMENT_TEXT, .name = "expression"},
    {"TZ", ARGUMENT_TEXT, .name = "zone"},
    {"AFTER", ARGUMENT_INTEGER, "unix-ms", .most = LATEST_DEADLINE_MS},
    {"COUNT", ARGUMENT_INTEGER, "n", .least = 1, .most = MOST_TICKS},
    {0},
};

void schedule_start(void)
{
    static const struct subcommand rows[] = {
        {"SET", timeout_set, VERB_IN_MULTI | VERB_SELF_ORDERED, 0, set_arguments,
         "Deliver a task to a queue at a deadline, in place of any task with this id."},
        {"RESTORE", timeout_restore, VERB_SELF_ORDERED, 0, restore_arguments,
         "Set a task, in any state, from the map that GET or SCAN returned. Return nil if the id exists."},
        {"TICKS", timeout_ticks, VERB_READONLY, 0, ticks_arguments,
         "Return the next times at which a CRON expression fires, in Unix milliseconds."},
    };
    verb_add("TIMEOUT", rows, COUNT_OF(rows));
}

/* capture.c: timeout-capture, which holds back the tasks among what clients LPUSH to certain lists. */
#include "tasks/operation.h"

#include "settings/settings.h"
#include "stamp/stamp.h"

#include <jansson.h>
#include <math.h>

/* Recognising a task */

/* Reading integers as doubles keeps jansson from refusing an object for an unsigned 64-bit number in it. */
#define DECODE_FLAGS (JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL)
#define EXACT_BELOW 0x1p53

/* Takes the next name or value of an object known to be valid, and the punctuation before it. */
static json_t *take_token(struct slice *rest, struct slice *text)
{
    while (rest->size > 0 && strchr(",: \t\r\n", rest->data[0]))
        *rest = slice_from(*rest, 1);
    json_error_t end;
    json_t *token =
        json_loadb(rest->data, rest->size, DECODE_FLAGS | JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, &end);
    *text = (struct slice){rest->data, token ? (size_t)end.position : 0};
    *rest = slice_from(*rest, text->size);
    return token;
}

/* The id as the producer wrote it, for a number that a double does not hold exactly. */
static struct slice id_as_written(struct slice object)
{
    struct slice before, text, id = SLICE("");
    slice_split(&object, '{', &before);
    for (json_t *name; (name = take_token(&object, &text)); json_decref(name)) {
        json_decref(take_token(&object, &text));
        if (json_is_string(name) && strcmp(json_string_value(name), "id") == 0)
            id = text;
    }
    return id;
}

static void write_id(struct buffer *out, const json_t *id, struct slice element)
{
    double number = json_number_value(id);
    if (json_is_string(id))
        buffer_append(out, (struct slice){json_string_value(id), json_string_length(id)});
    else if (fabs(number) < EXACT_BELOW && number == trunc(number))
        buffer_printf(out, "%lld", (long long)number);
    else
        buffer_append(out, id_as_written(element));
}

/* Whether the element is a JSON object with a string or number `id` and a number `ttl`. If so, the id's text
 * is appended to `id`. */
static bool element_read_task(struct slice element, struct buffer *id, double *ttl)
{
    json_t *object = json_loadb(element.data, element.size, DECODE_FLAGS, NULL);
    const json_t *id_value = json_object_get(object, "id"), *ttl_value = json_object_get(object, "ttl");
    bool is_task = json_is_number(ttl_value) && (json_is_string(id_value) || json_is_number(id_value));
    if (is_task) {
        write_id(id, id_value, element);
        *ttl = json_number_value(ttl_value);
    }
    json_decref(object);
    return is_task;
}

/* Holding it */

static void push_and_hold(struct operation *operation);

static const struct operation_kind capture_kind = {
    .action = "hold",
    .counter = &timeout_stats.captured,
    .run = push_and_hold,
    .is_capture = true,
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

/* For a task whose id another list has taken. One script must reach both, so in a Cluster a number is added
 * that puts this id in the same partition. */
static void write_second_id(const struct schedule *task, struct buffer *id)
{
    buffer_append(id, task->id);
    buffer_append(id, SLICE("@"));
    buffer_append(id, task->queue);
    size_t size = buffer_size(id);
    for (int slot = partition_slot_of_task(task->id), n = 1; partition_slot_of_task(buffer_slice(id)) != slot;
         n++) {
        id->end = id->start + size;
        buffer_printf(id, "#%d", n);
    }
}

/* In the order that task_to_hold in actions.lua reads. */
static void add_row(struct operation *operation, const struct schedule *task)
{
    struct task_row *row = operation_add_row(operation, task->id);
    struct buffer target = {0}, second_id = {0};
    target_write(&target, TARGET_LIST, task->queue);
    write_second_id(task, &second_id);
    pack_bytes(&row->values, buffer_slice(&target));
    pack_bytes(&row->values, buffer_slice(&second_id));
    schedule_pack(task, row);
    buffer_free(&target);
    buffer_free(&second_id);
}

static void hold(struct operation *operation, struct schedule *task, double ttl, struct buffer *error)
{
    if (ttl * 1000 > (double)LATEST_DEADLINE_MS) {
        buffer_printf(error, "ERR the ttl of task '%.*s' is after the year 9999; it must be in Unix seconds",
                      SLICE_SHOWN(task->id));
    } else if (schedule_check(task, error)) {
        task->deadline = (struct deadline){seconds_to_ms(ttl), .absolute = true};
        add_row(operation, task);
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
    static const struct verb verb = {.flags = VERB_IN_MULTI | VERB_SELF_ORDERED, .run = capture};
    verb_intercept("lpush", holds_a_task, &verb);
}

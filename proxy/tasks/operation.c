#include "tasks/operation.h"

#include "base/loop.h"
#include "feed/feed.h"
#include "tasks/dispatcher.h"

#include <stdlib.h>
#include <utlist.h>

/* Batches */

/* About a millisecond of Redis's time. */
enum {
    BATCH_ROWS = 100,
    BATCH_BYTES = 256 * 1024,
};

struct task_batch {
    struct partition *partition;
    const char *action;
    struct control_call call;
    size_t count;
    struct {
        control_done done;
        void *context;
    } rows[BATCH_ROWS];
    struct task_batch *prev, *next;
};

struct control_call task_batch_call(struct partition_key where)
{
    static struct script script = {.source =
#include "tasks/actions.lua.h"
    };
    return partition_call(&script, where);
}

static void task_batch_send(struct partition *partition);

static void send_where_idle(struct deferred_call *call)
{
    (void)call;
    for (struct partition *partition = partition_first(); partition; partition = partition->hh.next)
        if (partition->batches_unanswered == 0)
            task_batch_send(partition);
}

static struct deferred_call end_of_turn = {.run = send_where_idle};

static void batch_answered(void *context, const redisReply *reply)
{
    struct task_batch *batch = context;
    batch->partition->batches_unanswered--;
    loop_defer(&end_of_turn, PHASE_WORK);
    if (!value_is_error(reply))
        dispatcher_take_news(batch->partition, value_at(reply, 0));
    for (size_t i = 0; i < batch->count; i++)
        batch->rows[i].done(batch->rows[i].context, value_is_error(reply) ? reply : value_at(reply, i + 1));
    free(batch);
}

static void task_batch_send(struct partition *partition)
{
    struct task_batch *batch = partition->batches;
    if (!batch)
        return;
    DL_DELETE(partition->batches, batch);
    partition->batches_unanswered++;
    control_send(&batch->call, batch_answered, batch);
}

static bool has_room(const struct task_batch *batch, const char *action)
{
    return strcmp(batch->action, action) == 0 && batch->count < BATCH_ROWS &&
           buffer_size(&batch->call.words.encoded) < BATCH_BYTES;
}

static void open_batch(struct partition *partition, const char *action)
{
    if (!topology_is_cluster())
        task_batch_send(partition);
    loop_defer(&end_of_turn, PHASE_WORK);
    struct task_batch *batch = alloc_zeroed(sizeof *batch);
    batch->partition = partition;
    batch->action = action;
    batch->call = task_batch_call(partition->key);
    words_add_text(&batch->call.words, action);
    DL_APPEND(partition->batches, batch);
}

/* Returns the words to append one row to. */
static struct words *task_batch_add_row(struct partition *partition, const char *action, control_done done,
                                        void *context)
{
    if (!partition->batches || !has_room(partition->batches->prev, action))
        open_batch(partition, action);
    struct task_batch *last = partition->batches->prev;
    last->rows[last->count].done = done;
    last->rows[last->count++].context = context;
    return &last->call.words;
}

void task_batch_add(int db, const char *action, struct slice id, struct slice values, control_done done,
                    void *context)
{
    struct words *row = task_batch_add_row(partition_of_task(db, id), action, done, context);
    struct buffer packed = {0};
    pack_nil(&packed); /* no user */
    pack_nil(&packed); /* and no target that was checked */
    buffer_append(&packed, values);
    words_add(row, id);
    words_add(row, buffer_slice(&packed));
    buffer_free(&packed);
}

/* Sequences */

/* Exists while it has places. */
struct sequence {
    const struct client *client;
    struct sequence_place *places;
    UT_hash_handle hh;
};

static struct sequence *sequences;

bool sequence_join(struct sequence_place *place, const struct client *client)
{
    HASH_FIND_PTR(sequences, &client, place->sequence);
    if (!place->sequence) {
        place->sequence = alloc_zeroed(sizeof *place->sequence);
        place->sequence->client = client;
        HASH_ADD_PTR(sequences, client, place->sequence);
    }
    DL_APPEND(place->sequence->places, place);
    return place->sequence->places != place;
}

void sequence_await(struct sequence_place *place, void (*act)(struct sequence_place *place))
{
    place->act = act;
    if (!place->sequence || place->sequence->places == place)
        act(place);
}

void sequence_leave(struct sequence_place *place)
{
    struct sequence *sequence = place->sequence;
    if (!sequence)
        return;
    bool was_first = sequence->places == place;
    DL_DELETE(sequence->places, place);
    place->sequence = NULL;
    if (!sequence->places) {
        HASH_DEL(sequences, sequence);
        free(sequence);
    } else if (was_first && sequence->places->act) {
        sequence->places->act(sequence->places);
    }
}

/* Operations */

static struct script inline_set_script = {.source =
#include "tasks/inline_set.lua.h"
};
static struct script inline_change_script = {.source =
#include "tasks/inline_change.lua.h"
};

static void check_rights(struct rights *rights);

struct operation *operation_new(struct request *request, const struct operation_kind *kind, size_t room)
{
    struct operation *operation = alloc_zeroed(sizeof *operation + room * sizeof(struct task_row));
    operation->request = request;
    operation->kind = kind;
    operation->rights = (struct rights){.request = request, .access = kind->access, .resume = check_rights};
    request->context = operation;
    return operation;
}

struct task_row *operation_add_row(struct operation *operation, struct slice id)
{
    struct task_row *row = &operation->rows[operation->count++];
    row->operation = operation;
    row->id = slice_copy(id);
    return row;
}

static void push_recorded(void *request, const char *error)
{
    if (error)
        request_fail(request, "ERR the LPUSH has run, but is not in the change feed: %s", error);
    else
        request_finish(request);
}

/* The elements of a captured LPUSH that were no tasks are a write like any other. */
static void record_push(struct request *request)
{
    struct buffer name = {0};
    resp_bulk(&name, request->args.at[1]);
    feed_record(request->db, topology_slot(request->args.at[1]), buffer_slice(&name), push_recorded, request);
    buffer_free(&name);
}

static void finish(struct operation *operation)
{
    struct request *request = operation->request;
    char *error = operation->error;
    sequence_leave(&operation->place);
    if (!error && operation->kind->reply)
        operation->kind->reply(request, operation->total);
    else if (!error)
        resp_integer(&request->reply, operation->total);
    bool pushed = operation->plain_elements.count > 0;
    for (size_t i = 0; i < operation->count; i++) {
        free((void *)operation->rows[i].id.data);
        buffer_free(&operation->rows[i].values);
        buffer_free(&operation->rows[i].checked);
    }
    buffer_free(&operation->target);
    words_free(&operation->plain_elements);
    rights_free(&operation->rights);
    free(operation);

    if (error)
        request_fail(request, "%s", error);
    else if (pushed && !feed_ignores(request->db))
        record_push(request);
    else
        request_finish(request);
    free(error);
}

/* Keeps the first error, less the place in our script that Redis adds to it. */
static void note_error(struct operation *operation, const char *message)
{
    const char *place = strstr(message, " script: ");
    if (!operation->error)
        operation->error = alloc_copy(message, place ? (size_t)(place - message) : strlen(message));
}

void operation_fail(struct operation *operation, const char *message)
{
    note_error(operation, message);
    finish(operation);
}

static void take_result(struct operation *operation, const redisReply *result)
{
    if (value_is_error(result)) {
        note_error(operation, result->str);
    } else if (value_count(result) > 0) {
        describe_task(&operation->request->reply, operation->request->protocol, NULL, result);
        operation->total++;
    } else {
        operation->total += value_integer(result);
        if (operation->kind->counter)
            *operation->kind->counter += (uint64_t)value_integer(result);
    }
}

static struct partition *partition_of_row(const struct task_row *row)
{
    return partition_of_task(row->operation->request->db, row->id);
}

void operation_pack_user(const struct operation *operation, struct buffer *out)
{
    if (verb_is_trusted(operation->request))
        pack_nil(out);
    else
        pack_bytes(out, verb_user(operation->request));
}

/* In the form that rows.lua reads. */
static void write_row(struct words *out, const struct task_row *row)
{
    struct buffer values = {0};
    operation_pack_user(row->operation, &values);
    pack_bytes(&values, buffer_slice(buffer_size(&row->checked) ? &row->checked : &row->operation->target));
    buffer_append(&values, buffer_slice(&row->values));
    words_add(out, row->id);
    words_add(out, buffer_slice(&values));
    buffer_free(&values);
}

static void call_answered(void *context, const redisReply *reply)
{
    struct request *request = context;
    struct operation *operation = request->context;
    if (value_is_error(reply)) {
        operation_fail(operation, reply->str);
        return;
    }
    dispatcher_take_news(partition_at(request->db, NO_SLOT), value_at(reply, 0));
    for (size_t i = 0; i < operation->count; i++)
        take_result(operation, value_at(reply, i + 1));
    operation->total += value_integer(value_at(reply, operation->count + 1));
    finish(operation);
}

void operation_run_in(struct operation *operation, struct control_call *call)
{
    for (size_t i = 0; i < operation->count; i++)
        write_row(&call->words, &operation->rows[i]);
    task_batch_send(partition_at(call->db, NO_SLOT));
    verb_run_script(operation->request, call, call_answered);
}

static void row_answered(void *context, const redisReply *result)
{
    struct operation *operation = context;
    take_result(operation, result);
    gather_arrive(&operation->answers);
}

static void rows_answered(struct gather *answers)
{
    finish(CONTAINER_OF(answers, struct operation, answers));
}

/* A task that the peek did not find is left out: the command takes effect as of that moment. */
static bool needs_running(const struct task_row *row)
{
    const struct operation *operation = row->operation;
    return verb_is_trusted(operation->request) || buffer_size(&operation->target) ||
           buffer_size(&row->checked) || operation->peeked_early;
}

void operation_run(struct operation *operation)
{
    const char *action = operation->kind->action;
    if (verb_is_inline(operation->request)) {
        struct script *script = strcmp(action, "set") == 0 ? &inline_set_script : &inline_change_script;
        struct control_call call =
            partition_call(script, (struct partition_key){operation->request->db, NO_SLOT});
        words_add_text(&call.words, action);
        operation_run_in(operation, &call);
        return;
    }
    gather_begin(&operation->answers, rows_answered);
    ARRAY_FOREACH (struct task_row, row, operation->rows, operation->count) {
        if (needs_running(row)) {
            gather_expect(&operation->answers);
            write_row(task_batch_add_row(partition_of_row(row), action, row_answered, operation), row);
        }
    }
    sequence_leave(&operation->place);
    gather_end(&operation->answers);
}

static void act(struct sequence_place *place)
{
    struct operation *operation = CONTAINER_OF(place, struct operation, place);
    (operation->kind->run ? operation->kind->run : operation_run)(operation);
}

/* False if the operation has ended, or goes on later. A queue that the client did not name stays unnamed. */
static bool is_granted(struct operation *operation, const struct buffer *target)
{
    if (buffer_size(target) == 0)
        return true;
    const char *message = NULL;
    enum verdict verdict = rights_check(&operation->rights, buffer_slice(target), &message);
    if (verdict == VERDICT_REFUSED && target != &operation->target)
        message = "NOPERM this user has no permissions to access the queue of that task";
    if (verdict == VERDICT_GRANTED)
        return true;
    if (verdict != VERDICT_AWAITED)
        operation_fail(operation, message);
    return false;
}

static void check_rights(struct rights *rights)
{
    struct operation *operation = CONTAINER_OF(rights, struct operation, rights);
    if (!is_granted(operation, &operation->target))
        return;
    for (; operation->granted < operation->count; operation->granted++)
        if (!is_granted(operation, &operation->rows[operation->granted].checked))
            return;
    sequence_await(&operation->place, act);
}

static void row_peeked(void *context, const redisReply *target)
{
    struct task_row *row = context;
    struct operation *operation = row->operation;
    if (value_is_error(target))
        note_error(operation, target->str);
    else
        buffer_append(&row->checked, value_bytes(target));
    gather_arrive(&operation->answers);
}

static void script_rights_checked(void *context, const char *refusal)
{
    struct operation *operation = context;
    if (refusal)
        note_error(operation, refusal);
    gather_arrive(&operation->answers);
}

static void peeked(struct gather *answers)
{
    struct operation *operation = CONTAINER_OF(answers, struct operation, answers);
    if (operation->error)
        finish(operation);
    else
        check_rights(&operation->rights);
}

/* The rows name no user, since it is not known yet what to ask about. */
static void peek(struct operation *operation)
{
    gather_begin(&operation->answers, peeked);
    ARRAY_FOREACH (struct task_row, row, operation->rows, operation->count) {
        gather_expect(&operation->answers);
        if (operation->kind->is_capture)
            task_batch_add(operation->request->db, "peek_held", row->id, buffer_slice(&row->values),
                           row_peeked, row);
        else
            task_batch_add(operation->request->db, "peek", row->id, SLICE(""), row_peeked, row);
    }
    if (verb_is_inline(operation->request)) {
        struct slice list =
            operation->kind->is_capture ? target_queue(buffer_slice(&operation->target)) : (struct slice){0};
        gather_expect(&operation->answers);
        script_rights_check(operation->request, list, script_rights_checked, operation);
    }
    gather_end(&operation->answers);
}

void operation_start(struct operation *operation)
{
    const struct request *request = operation->request;
    if (verb_is_inline(request) && topology_is_cluster()) {
        operation_fail(operation,
                       "CROSSSLOT in a Cluster a task is kept in a slot of its own, so it cannot be "
                       "changed atomically inside MULTI");
        return;
    }
    /* Inline commands keep their order on the client's connection, and a trusted client's on one server leave
     * at once. */
    if (!verb_is_inline(request) && (!verb_is_trusted(request) || topology_is_cluster()))
        operation->peeked_early = sequence_join(&operation->place, request->client);
    if (verb_is_trusted(request))
        check_rights(&operation->rights);
    else
        peek(operation);
}

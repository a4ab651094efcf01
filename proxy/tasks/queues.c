/* queues.c: queues as a whole: TIMEOUT QUEUES, PAUSE and RESUME, and the counts for the statistics.
 *
 * Each partition keeps counts for each of its queues (queues.lua), so an overview reads no task. It adds up
 * the partitions' counts, leaves out the queues that the user may not see, and then measures each queue where
 * it is: its elements wait whether or not a task is left to count them. */
#include "tasks/commands.h"

#include "base/gather.h"
#include "base/loop.h"
#include "tasks/dispatcher.h"
#include "tasks/rights.h"
#include "tasks/tasks.h"
#include "upstream/facts.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    MOST_QUEUES = 10000,
    MOST_QUEUES_FOR_METRICS = 1000,
    MOST_NAMED_QUEUES = 256,
    MEASURED_AT_ONCE = 50,
    /* Counts that do not add up are being made anew, which for a few tasks is worth waiting for. */
    RECOUNT_WAITS = 8,
    RECOUNT_WAIT_US = 100 * MILLISECOND_US,
};

struct overview {
    struct request *request; /* NULL for the statistics */
    struct rights rights;
    struct queue_row *rows, *next_row;
    size_t bytes;
    bool is_full; /* there are more queues than it may read */
    struct gather calls;
    char *error;
    void (*done)(struct overview *overview);
};

/* One partition being read. */
struct source {
    struct overview *overview;
    struct partition_key key;
    int64_t cursor;
    int waits;
};

static void note_error(struct overview *overview, const char *error)
{
    if (!overview->error)
        overview->error = alloc_printf("%s", error);
}

static void drop_row(struct overview *overview, struct queue_row *row)
{
    HASH_DEL(overview->rows, row);
    free((char *)row->key.data);
    free(row);
}

static void overview_free(struct overview *overview)
{
    while (overview->rows)
        drop_row(overview, overview->rows); // NOLINT(clang-analyzer-unix.Malloc): HASH_DEL moves the head
    rights_free(&overview->rights);
    free(overview->error);
}

static bool names_queues(const struct overview *overview)
{
    return overview->request && overview->request->args.count > 2;
}

/* Measuring */

static void measured(void *context, const redisReply *reply)
{
    struct queue_row *row = context;
    struct overview *overview = row->overview;
    if (value_is_error(reply))
        note_error(overview, reply->str);
    /* A copy that a worker took with BRPOP counts as waiting until the dispatcher has noticed. */
    int64_t elements = value_integer(value_at(reply, 0));
    row->running += MAX(row->waiting - elements, 0);
    row->waiting = elements;
    row->oldest_waiting_ms = value_integer(value_at(reply, 1));
    if (!(row->scheduled | row->waiting | row->running | row->retrying | row->dead | row->paused) &&
        !names_queues(overview))
        drop_row(overview, row);
    gather_arrive(&overview->calls);
}

static void measure_some(struct gather *calls)
{
    struct overview *overview = CONTAINER_OF(calls, struct overview, calls);
    if (!overview->next_row || overview->error) {
        overview->done(overview);
        return;
    }
    gather_begin(calls, measure_some);
    for (int i = 0; i < MEASURED_AT_ONCE && overview->next_row; i++) {
        struct queue_row *row = overview->next_row;
        struct control_call call = queue_call(&find_script, row->db, row->name);
        call.probe = true;
        words_add_text(&call.words, "measure");
        overview->next_row = row->hh.next;
        gather_expect(calls);
        control_send(&call, measured, row);
    }
    gather_end(calls);
}

static void keep_allowed(struct rights *rights)
{
    struct overview *overview = CONTAINER_OF(rights, struct overview, rights);
    while (overview->request && overview->next_row && !overview->error) {
        struct queue_row *row = overview->next_row;
        const char *message = NULL;
        enum verdict verdict = rights_check_queue(rights, row->name, &message);
        if (verdict == VERDICT_AWAITED)
            return;
        overview->next_row = row->hh.next;
        if (verdict == VERDICT_FAILED || (verdict == VERDICT_REFUSED && names_queues(overview)))
            note_error(overview, message);
        else if (verdict == VERDICT_REFUSED)
            drop_row(overview, row);
    }
    overview->next_row = overview->rows;
    measure_some(&overview->calls);
}

/* Adding up */

static void partitions_read(struct gather *calls)
{
    struct overview *overview = CONTAINER_OF(calls, struct overview, calls);
    if (overview->is_full && overview->request)
        note_error(overview,
                   "ERR there are over 10000 queues, or their names do not fit in the buffer limits; "
                   "name the ones that you want: TIMEOUT QUEUES queue...");
    overview->next_row = overview->rows;
    keep_allowed(&overview->rights);
}

/* NULL if there is no room for another. */
static struct queue_row *row_of(struct overview *overview, int db, struct slice name)
{
    struct buffer key = {0};
    buffer_append(&key, (struct slice){(const char *)&db, sizeof db});
    buffer_append(&key, name);
    struct queue_row *row = NULL;
    HASH_FIND(hh, overview->rows, buffer_slice(&key).data, buffer_size(&key), row);
    overview->bytes += row ? 0 : sizeof *row + 2 * name.size;
    overview->is_full |=
        !row && (overview->request ? HASH_COUNT(overview->rows) >= MOST_QUEUES ||
                                         !request_may_hold(overview->request, overview->bytes)
                                   : HASH_COUNT(overview->rows) >= MOST_QUEUES_FOR_METRICS);
    if (!row && !overview->is_full) {
        row = alloc_zeroed(sizeof *row);
        *row = (struct queue_row){db, .key = slice_copy(buffer_slice(&key)), .overview = overview};
        row->name = slice_from(row->key, sizeof db);
        HASH_ADD_KEYPTR(hh, overview->rows, row->key.data, row->key.size, row);
    }
    buffer_free(&key);
    return row;
}

static void add_counts(const struct source *source, const redisReply *counts)
{
    struct queue_row *row = row_of(source->overview, source->key.db, value_bytes(value_at(counts, 0)));
    uint64_t partition = UINT64_C(1) << partition_index(source->key.slot);
    if (!row || row->counted_in & partition)
        return;
    row->counted_in |= partition;
    int64_t *phases[] = {&row->scheduled, &row->waiting, &row->running, &row->retrying, &row->dead};
    for (size_t i = 0; i < COUNT_OF(phases); i++)
        *phases[i] += MAX(value_integer(value_at(counts, i + 1)), 0);
    row->paused |= value_integer(value_at(counts, COUNT_OF(phases) + 1));
}

static void read_page(void *context);

static void page_read(void *context, const redisReply *reply)
{
    struct source *source = context;
    struct overview *overview = source->overview;
    if (value_is_error(reply)) {
        note_error(overview, reply->str);
    } else if (!value_integer(value_at(reply, 1)) && overview->request && source->waits++ < RECOUNT_WAITS) {
        loop_after(RECOUNT_WAIT_US, read_page, source);
        return;
    }
    for (size_t i = 0; i < value_count(value_at(reply, 2)); i++)
        add_counts(source, value_at(value_at(reply, 2), i));
    source->cursor = value_integer(value_at(reply, 0));
    if (source->cursor != 0 && !overview->error && !overview->is_full) {
        read_page(source);
        return;
    }
    free(source);
    gather_arrive(&overview->calls);
}

static void read_page(void *context)
{
    struct source *source = context;
    const struct request *request = source->overview->request;
    struct control_call call = partition_call(&find_script, source->key);
    call.probe = true;
    words_add_text(&call.words, "queues");
    words_add_integer(&call.words, source->cursor);
    for (size_t i = 2; request && i < request->args.count; i++)
        words_add(&call.words, request->args.at[i]);
    control_send(&call, page_read, source);
}

static void read_partition(struct overview *overview, struct partition_key key)
{
    struct source *source = alloc_zeroed(sizeof *source);
    *source = (struct source){overview, .key = key};
    gather_expect(&overview->calls);
    read_page(source);
}

/* TIMEOUT QUEUES */

static int by_name(const struct queue_row *a, const struct queue_row *b)
{
    int order = memcmp(a->name.data, b->name.data, MIN(a->name.size, b->name.size));
    return order ? order : (a->name.size > b->name.size) - (a->name.size < b->name.size);
}

static void write_row(const struct queue_row *row, int protocol, struct buffer *out)
{
    const struct {
        const char *name;
        int64_t value;
    } fields[] = {{"scheduled", row->scheduled}, {"waiting", row->waiting},
                  {"running", row->running},     {"retrying", row->retrying},
                  {"dead", row->dead},           {"oldest_waiting_ms", row->oldest_waiting_ms},
                  {"paused", row->paused}};
    resp_map(out, protocol, COUNT_OF(fields) + 1);
    resp_bulk_text(out, "queue");
    resp_bulk(out, row->name);
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        resp_bulk_text(out, fields[i].name);
        resp_integer(out, fields[i].value);
    }
}

static void answer_queues(struct overview *overview)
{
    struct request *request = overview->request;
    HASH_SORT(overview->rows, by_name);
    resp_array(&request->reply, HASH_COUNT(overview->rows));
    for (const struct queue_row *row = overview->rows; row; row = row->hh.next)
        write_row(row, request->protocol, &request->reply);
    if (overview->error)
        request_fail(request, "%s", overview->error);
    else
        request_finish(request);
    overview_free(overview);
    free(overview);
}

static void timeout_queues(struct request *request)
{
    if (request->args.count - 2 > MOST_NAMED_QUEUES) {
        request_fail(request, "ERR TIMEOUT QUEUES takes at most %d names", MOST_NAMED_QUEUES);
        return;
    }
    struct overview *overview = alloc_zeroed(sizeof *overview);
    *overview = (struct overview){request,
                                  {.request = request, .access = ACCESS_LENGTH, .resume = keep_allowed},
                                  .done = answer_queues};
    gather_begin(&overview->calls, partitions_read);
    for (size_t i = 0; i < partition_count(); i++)
        read_partition(overview, (struct partition_key){request->db, partition_slot(i)});
    gather_end(&overview->calls);
}

/* The statistics */

struct counting {
    struct overview overview;
    struct task_counts counts;
    bool by_queue;
    struct timer *patience;
    task_counts_done done; /* NULL once it has been called */
    void *context;
};

static size_t late_countings; /* no new one is queued behind them */

static void give_up_counting(void *context)
{
    struct counting *counting = context;
    task_counts_done done = counting->done;
    counting->done = NULL;
    late_countings++;
    done(counting->context, NULL);
}

/* The metrics label only the first rows. */
static int by_need_of_attention(const struct queue_row *a, const struct queue_row *b)
{
    int64_t more = b->oldest_waiting_ms - a->oldest_waiting_ms;
    more = more ? more : b->dead + b->retrying - a->dead - a->retrying;
    return more ? (more > 0) - (more < 0) : by_name(a, b);
}

static void counting_ended(struct overview *overview)
{
    struct counting *counting = CONTAINER_OF(overview, struct counting, overview);
    HASH_SORT(overview->rows, by_need_of_attention);
    counting->counts.queues = overview->rows;
    if (counting->done)
        counting->done(counting->context, overview->error ? NULL : &counting->counts);
    else
        late_countings--;
    timer_free(counting->patience);
    overview_free(overview);
    free(counting);
}

static void master_counted(void *context, const redisReply *reply)
{
    struct counting *counting = context;
    if (value_is_error(reply))
        note_error(&counting->overview, reply->str);
    for (size_t i = 0; i < value_count(value_at(reply, 1)); i++) {
        const redisReply *row = value_at(value_at(reply, 1), i);
        counting->counts.pending += value_integer(value_at(row, 2));
        counting->counts.overdue += value_integer(value_at(row, 3));
        counting->counts.unacknowledged += value_integer(value_at(row, 4));
        counting->counts.dead += value_integer(value_at(row, 5));
        if (counting->by_queue)
            read_partition(&counting->overview, survey_partition(row)->key);
    }
    gather_arrive(&counting->overview.calls);
}

void task_counts_read(bool by_queue, task_counts_done done, void *context)
{
    if (!facts.known || !facts.reachable || late_countings > 0) {
        done(context, NULL);
        return;
    }
    struct counting *counting = alloc_zeroed(sizeof *counting);
    *counting = (struct counting){.overview.done = counting_ended,
                                  .by_queue = by_queue,
                                  .patience = timer_new(give_up_counting, counting),
                                  .done = done,
                                  .context = context};
    timer_start(counting->patience, SECOND_US);
    gather_begin(&counting->overview.calls, partitions_read);
    for (size_t i = 0; i < topology_master_count(); i++) {
        gather_expect(&counting->overview.calls);
        survey_node(topology_master(i), "count", ALL_PARTITIONS, master_counted, counting);
    }
    gather_end(&counting->overview.calls);
}

/* PAUSE and RESUME. Each partition parks its own tasks, so each is told. In a Cluster so is the queue's slot,
 * which turns back a delivery that was on its way. */

struct pausing {
    struct request *request;
    struct rights rights;
    struct gather calls;
    char *error;
};

struct pause_call {
    struct pausing *pausing;
    struct partition_key key;
};

static void end_pausing(struct gather *calls)
{
    struct pausing *pausing = CONTAINER_OF(calls, struct pausing, calls);
    if (pausing->error)
        resp_error(&pausing->request->reply, "%s", pausing->error);
    else
        resp_status(&pausing->request->reply, "OK");
    request_finish(pausing->request);
    rights_free(&pausing->rights);
    free(pausing->error);
    free(pausing);
}

static void pause_stored(void *context, const redisReply *reply)
{
    struct pause_call call = *(struct pause_call *)context;
    free(context);
    if (value_is_error(reply) && !call.pausing->error)
        call.pausing->error = alloc_printf("%s", reply->str);
    if (value_integer(reply) > 0)
        dispatcher_expect(partition_at(call.key.db, call.key.slot), 0);
    gather_arrive(&call.pausing->calls);
}

static void store_pause(struct pausing *pausing, int slot)
{
    struct args args = pausing->request->args;
    struct pause_call *context = alloc_zeroed(sizeof *context);
    *context = (struct pause_call){pausing, {pausing->request->db, slot}};
    struct control_call call = partition_call(&upkeep_script, context->key);
    if (slot == topology_slot(args.at[2]))
        control_call_add_key(&call, args.at[2]);
    words_add_text(&call.words, "pause");
    words_add(&call.words, args.at[2]);
    words_add_integer(&call.words, slice_is(args.at[1], "PAUSE"));
    gather_expect(&pausing->calls);
    control_send(&call, pause_stored, context);
}

static void pause_if_allowed(struct rights *rights)
{
    struct pausing *pausing = CONTAINER_OF(rights, struct pausing, rights);
    struct slice queue = pausing->request->args.at[2];
    const char *message = "ERR keys that start with '" OWN_PREFIX "' are reserved and cannot be a queue";
    enum verdict verdict = own_key_is(queue) ? VERDICT_REFUSED : rights_check_queue(rights, queue, &message);
    if (verdict == VERDICT_AWAITED)
        return;
    gather_begin(&pausing->calls, end_pausing);
    if (verdict != VERDICT_GRANTED)
        pausing->error = alloc_printf("%s", message);
    else if (topology_is_cluster())
        store_pause(pausing, topology_slot(queue));
    for (size_t i = 0; i < partition_count() && verdict == VERDICT_GRANTED; i++)
        store_pause(pausing, partition_slot(i));
    gather_end(&pausing->calls);
}

static void timeout_pause_or_resume(struct request *request)
{
    struct pausing *pausing = alloc_zeroed(sizeof *pausing);
    *pausing = (struct pausing){
        request, .rights = {.request = request, .access = ACCESS_ANY_PUSH, .resume = pause_if_allowed}};
    pause_if_allowed(&pausing->rights);
}

void queues_start(void)
{
    static const struct argument one[] = {{NULL, ARGUMENT_KEY, "queue", .most = LONGEST_TEXT}, {0}};
    static const struct argument some[] = {
        {NULL, ARGUMENT_KEY, "queue", ARGUMENT_OPTIONAL | ARGUMENT_REPEATS, .most = LONGEST_TEXT}, {0}};
    static const struct subcommand rows[] = {
        {"QUEUES", timeout_queues, VERB_READONLY, 0, some,
         "Return for each queue how many tasks are scheduled, waiting, running, retrying and dead."},
        {"PAUSE", timeout_pause_or_resume, 0, 0, one, "Deliver nothing to a queue until RESUME."},
        {"RESUME", timeout_pause_or_resume, 0, 0, one, "Deliver to a paused queue again, oldest task first."},
    };
    verb_add("TIMEOUT", rows, COUNT_OF(rows));
}

/* pop.c: TIMEOUT POP.
 *
 * The POPs that want elements of one list stand in its line, which serves them in rounds. A round pops for
 * all of them with one script. Each copy with RETRY is taken to its task, which starts the worker's time or
 * shows that the copy is stale. On one server that script does it; in a Cluster the task is in another slot,
 * so the proxy does. A POP that is left with nothing asks again, or moves on to its next list.
 *
 * With BLOCK it finally sleeps in all its lines. No connection blocks for it: Redis reports a change of the
 * list (upstream/key_watch.h), and the line then wakes as many sleepers as it has elements. */
#include "tasks/operation.h"

#include "base/loop.h"
#include "feed/feed.h"
#include "stamp/stamp.h"
#include "tasks/dispatcher.h"
#include "upstream/key_watch.h"

#include <ctype.h>
#include <jansson.h>
#include <stdlib.h>
#include <sys/param.h>
#include <utlist.h>

enum {
    MOST_LISTS = 256,
    ROUND_ELEMENTS = 500,
    /* In a Cluster, so many copies behind a stale one are checked in the list, to be dropped in one call. */
    LOOK_AHEAD = 100,
};

/* A POP's place in the line of one of its lists. */
struct place {
    struct pop *pop;
    struct line *line;
    struct place *prev, *next;
};

struct pop {
    struct request *request;
    struct rights rights;
    struct sequence_place turn;
    int64_t wanted, lease_ms;
    struct timer *timeout;
    bool may_sleep, has_slept, is_asleep;
    size_t next; /* the list to check the rights for, and then the one to try */

    /* Of the round that it is in. */
    bool should_ask_again;
    size_t copy_count;
    struct buffer copies;
    char *error;

    size_t place_count;
    struct place places[];
};

struct copy {
    struct line *line;
    struct pop *pop; /* NULL for one that is still in the list */
    struct buffer element;
    struct slice token;
    bool is_stale, is_in_doubt;
};

struct line {
    struct slice key; /* the database and the list */
    int db;
    struct slice list;
    size_t users;
    struct place *asking, *in_round, *sleeping;
    struct key_watch watch;
    bool is_watched;
    int64_t known_elements; /* at least 1 if the list has changed since the last round began */

    struct gather round;
    struct copy *copies;
    size_t copy_count;
    bool looks_ahead;
    struct words stale_tokens; /* of the copies that are next in the list */

    struct deferred_call serve;
    UT_hash_handle hh;
};

static struct script pop_script = {.source =
#include "tasks/pop.lua.h"
};

static struct line *lines;

static void serve_soon(struct line *line)
{
    loop_defer(&line->serve, PHASE_WORK);
}

/* A POP's way */

static void finish(struct pop *pop)
{
    struct request *request = pop->request;
    sequence_leave(&pop->turn);
    for (size_t i = 0; i < pop->place_count; i++) {
        pop->places[i].line->users--;
        serve_soon(pop->places[i].line);
    }
    if (pop->timeout)
        timer_free(pop->timeout);
    rights_free(&pop->rights);
    free(pop->error);
    free(pop);
    request_finish(request);
}

static void answer_with_copies(struct pop *pop, struct slice list)
{
    struct buffer *reply = &pop->request->reply;
    resp_array(reply, 2);
    resp_bulk(reply, list);
    if (given(pop->request, "COUNT"))
        resp_array(reply, pop->copy_count);
    buffer_move(reply, &pop->copies);
    timeout_stats.popped += pop->copy_count;
    finish(pop);
}

/* As BRPOP's nil is, in RESP2 this one is an array. */
static void answer_with_nothing(struct pop *pop)
{
    if (pop->error)
        resp_error(&pop->request->reply, "%s", pop->error);
    else if (pop->request->protocol == 2)
        resp_header(&pop->request->reply, '*', -1);
    else
        resp_null(&pop->request->reply, pop->request->protocol);
    finish(pop);
}

static void ask(struct place *place)
{
    DL_APPEND(place->line->asking, place);
    serve_soon(place->line);
}

static void set_asleep(struct pop *pop, bool is_asleep)
{
    pop->is_asleep = is_asleep;
    pop->has_slept = true;
    ARRAY_FOREACH (struct place, place, pop->places, pop->place_count) {
        if (is_asleep)
            DL_APPEND(place->line->sleeping, place);
        else
            DL_DELETE(place->line->sleeping, place);
        serve_soon(place->line);
    }
}

static void try_next_list(struct pop *pop)
{
    if (pop->next < pop->place_count)
        ask(&pop->places[pop->next++]);
    else if (pop->may_sleep)
        set_asleep(pop, true);
    else
        answer_with_nothing(pop);
}

static void stop_waiting(void *context)
{
    struct pop *pop = context;
    pop->may_sleep = false;
    if (pop->is_asleep) {
        set_asleep(pop, false);
        answer_with_nothing(pop);
    }
}

static void interrupted(struct request *request)
{
    stop_waiting(request->context);
}

static bool has_left(const struct pop *pop)
{
    return request_is_abandoned(pop->request) || (pop->has_slept && request_client_has_left(pop->request));
}

/* Copies */

/* Drops digits and then `before` from the end of the text. Returns the digits, or nothing. */
static struct slice take_last_number(struct slice *text, struct slice before)
{
    size_t at = text->size;
    while (at > 0 && text->size - at <= sizeof "9007199254740992-9007199254740992" &&
           (isdigit((unsigned char)text->data[at - 1]) || text->data[at - 1] == '-'))
        at--;
    struct slice number = slice_from(*text, at);
    if (at < before.size || !slice_starts_with(slice_from(*text, at - before.size), before))
        return (struct slice){0};
    text->size = at - before.size;
    return number;
}

/* Knows a copy with RETRY by the way push.lua begins and ends it. Other elements are handed out unchecked. */
static bool read_copy(struct slice element, struct buffer *id, struct slice *token)
{
    if (!slice_starts_with(element, SLICE("{\"id\":\"")) || element.data[--element.size] != '}' ||
        !take_last_number(&element, SLICE("\",\"attempt\":")).size ||
        !(*token = take_last_number(&element, SLICE(",\"token\":\""))).size)
        return false;
    struct slice quoted = slice_from(element, sizeof "{\"id\":" - 1);
    json_t *text =
        json_loadb(quoted.data, quoted.size, JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, NULL);
    bool is_read = json_is_string(text);
    buffer_append(id, (struct slice){json_string_value(text), json_string_length(text)});
    json_decref(text);
    return is_read;
}

/* A copy whose task could not be asked is not handed out. It has left the list, so it will come again. */
static void copy_checked(void *context, const redisReply *result)
{
    struct copy *copy = context;
    copy->is_in_doubt = value_is_error(result);
    copy->is_stale = !copy->is_in_doubt && value_integer(result) == 0;
    if (copy->is_in_doubt && copy->pop && !copy->pop->error)
        copy->pop->error = alloc_printf("%s", result->str);
    gather_arrive(&copy->line->round);
}

static void add_copy(struct line *line, struct pop *pop, struct slice element)
{
    struct copy *copy = &line->copies[line->copy_count++];
    struct buffer id = {0}, values = {0};
    *copy = (struct copy){line, .pop = pop};
    buffer_append(&copy->element, element);
    if (topology_is_cluster() && read_copy(buffer_slice(&copy->element), &id, &copy->token)) {
        pack_token(&values, copy->token);
        pack_bytes(&values, line->list);
        pack_integer_or_nil(&values, pop ? pop->lease_ms : 0);
        gather_expect(&line->round);
        task_batch_add(line->db, pop ? "take" : "wants", buffer_slice(&id), buffer_slice(&values),
                       copy_checked, copy);
    }
    buffer_free(&id);
    buffer_free(&values);
}

/* Rounds */

static struct control_call line_call(const struct line *line, const char *function)
{
    struct control_call call =
        partition_call(&pop_script, (struct partition_key){line->db, topology_slot(line->list)});
    control_call_add_own_key(&call, OWN_STAMPS);
    control_call_add_key(&call, line->list);
    words_add_text(&call.words, function);
    words_add_integer(&call.words, !stamp_is_exempt(line->list));
    return call;
}

static void hand_out_copies(struct line *line)
{
    bool is_next = true;
    line->looks_ahead = false;
    ARRAY_FOREACH (struct copy, copy, line->copies, line->copy_count) {
        line->looks_ahead |= copy->is_stale;
        if (!copy->pop) {
            if ((is_next &= copy->is_stale))
                words_add(&line->stale_tokens, copy->token);
        } else if (copy->is_stale) {
            copy->pop->should_ask_again = true;
            timeout_stats.dropped++;
        } else if (!copy->is_in_doubt) {
            resp_bulk(&copy->pop->copies, buffer_slice(&copy->element));
            copy->pop->copy_count++;
        }
        buffer_free(&copy->element);
    }
    free(line->copies);
    line->copies = NULL;
    line->copy_count = 0;
}

static void end_round(struct gather *round)
{
    struct line *line = CONTAINER_OF(round, struct line, round);
    struct place *later = line->asking;
    hand_out_copies(line);
    line->asking = NULL;
    while (line->in_round) {
        struct place *place = line->in_round;
        struct pop *pop = place->pop;
        DL_DELETE(line->in_round, place);
        if (pop->copy_count > 0)
            answer_with_copies(pop, line->list);
        else if (pop->error || has_left(pop))
            answer_with_nothing(pop);
        else if (pop->should_ask_again)
            ask(place);
        else
            try_next_list(pop);
    }
    DL_CONCAT(line->asking, later);
    serve_soon(line);
}

static void step_ended(void *context, const redisReply *reply)
{
    (void)reply;
    gather_arrive(&((struct line *)context)->round);
}

/* What was popped for clients that have left since. */
static void put_back(struct line *line, const redisReply *elements, size_t first)
{
    if (first == value_count(elements))
        return;
    struct control_call call = line_call(line, "put_back");
    for (size_t i = first; i < value_count(elements); i++)
        words_add(&call.words, value_bytes(value_at(elements, i)));
    line->known_elements += (int64_t)(value_count(elements) - first);
    gather_expect(&line->round);
    control_send(&call, step_ended, line);
}

/* The elements are out of the list by now, so they are handed out even if the feed has failed. */
static void recorded(void *context, const char *error)
{
    (void)error;
    step_ended(context, NULL);
}

static void record_change(struct line *line)
{
    struct buffer name = {0};
    resp_bulk(&name, line->list);
    gather_expect(&line->round);
    feed_record(line->db, topology_slot(line->list), buffer_slice(&name), recorded, line);
    buffer_free(&name);
}

static void popped(void *context, const redisReply *reply)
{
    struct line *line = context;
    const redisReply *elements = value_at(reply, 0), *ahead = value_at(reply, 2);
    int64_t left = value_integer(value_at(reply, 1)), dropped = value_integer(value_at(reply, 3));
    size_t taken = 0;
    line->known_elements = MAX(line->known_elements, left);
    line->copies = alloc_zeroed((value_count(elements) + value_count(ahead) + 1) * sizeof *line->copies);
    timeout_stats.dropped += (uint64_t)dropped;
    if (value_at(reply, 4))
        dispatcher_take_news(partition_at(line->db, NO_SLOT), value_at(reply, 4));
    for (struct place *place = line->in_round; place; place = place->next) {
        struct pop *pop = place->pop;
        pop->should_ask_again = left > 0;
        pop->error = value_is_error(reply) ? alloc_printf("%s", reply->str) : NULL;
        for (int64_t i = 0; i < pop->wanted && taken < value_count(elements) && !has_left(pop); i++)
            add_copy(line, pop, value_bytes(value_at(elements, taken++)));
    }
    put_back(line, elements, taken);
    for (size_t i = 0; i < value_count(ahead); i++)
        add_copy(line, NULL, value_bytes(value_at(ahead, i)));
    if ((value_count(elements) > 0 || dropped > 0) && !feed_ignores(line->db))
        record_change(line);
    gather_end(&line->round);
}

static void begin_round(struct line *line)
{
    int64_t wanted = 0, lease_ms = line->asking->pop->lease_ms;
    while (line->asking && line->asking->pop->lease_ms == lease_ms && wanted < ROUND_ELEMENTS) {
        struct place *place = line->asking;
        DL_DELETE(line->asking, place);
        DL_APPEND(line->in_round, place);
        wanted += place->pop->wanted;
    }
    struct control_call call = line_call(line, "pop");
    words_add_integer(&call.words, wanted);
    words_add_integer(&call.words, lease_ms);
    words_add_integer(&call.words, line->looks_ahead ? LOOK_AHEAD : 0);
    words_add_all(&call.words, &line->stale_tokens);
    words_free(&line->stale_tokens);
    line->known_elements = 0;
    gather_begin(&line->round, end_round);
    control_send(&call, popped, line);
}

/* Lines */

static void list_changed(struct key_watch *watch)
{
    struct line *line = CONTAINER_OF(watch, struct line, watch);
    if (line->db == 0 && watch->is_absent)
        return;
    line->known_elements = MAX(line->known_elements, 1);
    serve_soon(line);
}

static void free_line(struct line *line)
{
    if (line->is_watched)
        key_watch_stop(&line->watch);
    HASH_DEL(lines, line);
    words_free(&line->stale_tokens);
    free((char *)line->key.data);
    free(line);
}

/* A POP that was woken in vain sleeps again: it has tried its other lists, whose lines know of changes. */
static void serve(struct deferred_call *call)
{
    struct line *line = CONTAINER_OF(call, struct line, serve);
    if (gather_is_waiting(&line->round))
        return;
    if (line->users == 0) {
        free_line(line);
        return;
    }
    if (line->sleeping && !line->is_watched) {
        line->is_watched = true;
        line->watch =
            (struct key_watch){.key = line->list, .slot = topology_slot(line->list), .changed = list_changed};
        key_watch_start(&line->watch);
    }
    for (int64_t elements = line->known_elements; line->sleeping && elements > 0;) {
        struct place *place = line->sleeping;
        set_asleep(place->pop, false);
        DL_APPEND(line->asking, place);
        elements -= place->pop->wanted;
    }
    if (line->asking)
        begin_round(line);
}

static struct line *join_line(int db, struct slice list)
{
    struct buffer key = {0};
    buffer_append(&key, (struct slice){(const char *)&db, sizeof db});
    buffer_append(&key, list);
    struct line *line = NULL;
    HASH_FIND(hh, lines, buffer_slice(&key).data, buffer_size(&key), line);
    if (!line) {
        line = alloc_zeroed(sizeof *line);
        *line = (struct line){slice_copy(buffer_slice(&key)), db, .serve.run = serve};
        line->list = slice_from(line->key, sizeof db);
        HASH_ADD_KEYPTR(hh, lines, line->key.data, line->key.size, line);
    }
    buffer_free(&key);
    line->users++;
    return line;
}

/* The command */

static void start_asking(struct sequence_place *turn)
{
    struct pop *pop = CONTAINER_OF(turn, struct pop, turn);
    pop->next = 0;
    try_next_list(pop);
    sequence_leave(turn);
}

static void check_rights(struct rights *rights)
{
    struct pop *pop = CONTAINER_OF(rights, struct pop, rights);
    for (; pop->next < pop->place_count; pop->next++) {
        struct slice list = pop->places[pop->next].line->list;
        const char *message = "ERR keys that start with '" OWN_PREFIX "' are reserved and cannot be a queue";
        enum verdict verdict =
            own_key_is(list) ? VERDICT_REFUSED : rights_check_queue(rights, list, &message);
        if (verdict == VERDICT_AWAITED)
            return;
        if (verdict != VERDICT_GRANTED) {
            pop->error = alloc_printf("%s", message);
            answer_with_nothing(pop);
            return;
        }
    }
    sequence_await(&pop->turn, start_asking);
}

static void allow_sleep(struct pop *pop, int64_t timeout_ms)
{
    pop->may_sleep = true;
    verb_block(pop->request, interrupted);
    if (timeout_ms > 0) {
        pop->timeout = timer_new(stop_waiting, pop);
        timer_start(pop->timeout, timeout_ms * MILLISECOND_US);
    }
}

static void timeout_pop(struct request *request)
{
    struct args lists = given(request, "queue")->values;
    if (lists.count > MOST_LISTS) {
        request_fail(request, "ERR TIMEOUT POP takes at most %d queues", MOST_LISTS);
        return;
    }
    struct pop *pop = alloc_zeroed(sizeof *pop + lists.count * sizeof *pop->places);
    request->context = pop;
    pop->request = request;
    pop->rights = (struct rights){.request = request, .access = ACCESS_POP, .resume = check_rights};
    pop->wanted = given_integer(request, "COUNT", 1);
    pop->lease_ms = given_integer(request, "LEASE", 0);
    for (; pop->place_count < lists.count; pop->place_count++)
        pop->places[pop->place_count] =
            (struct place){pop, .line = join_line(request->db, lists.at[pop->place_count])};
    if (given(request, "BLOCK"))
        allow_sleep(pop, given_integer(request, "BLOCK", 0));
    sequence_join(&pop->turn, request->client);
    check_rights(&pop->rights);
}

void pop_start(void)
{
    static const struct argument arguments[] = {
        {NULL, ARGUMENT_KEY, "queue", ARGUMENT_REPEATS, .most = LONGEST_TEXT},
        {"BLOCK", ARGUMENT_INTEGER, "ms", .most = LONGEST_DELAY_MS},
        DURATION_ARGUMENT("LEASE"),
        {"COUNT", ARGUMENT_INTEGER, "n", .least = 1, .most = ROUND_ELEMENTS},
        {0},
    };
    static const struct subcommand row = {
        "POP",
        timeout_pop,
        VERB_SELF_ORDERED,
        0,
        arguments,
        "Take the next copy whose task still wants it from the first queue that has one, or return nil."};
    verb_add("TIMEOUT", &row, 1);
}

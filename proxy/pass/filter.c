#include "pass/filter.h"

#include "base/gather.h"

#include <stdlib.h>

enum {
    MOST_READINGS = 8,
};

/* Commands that need the right to read their key, by the type of its value. */
static const char *const readings[][MOST_READINGS] = {
    {"GET key", "MGET key", "GETRANGE key 0 0", "GETBIT key 0", "BITCOUNT key", "PFCOUNT key", "DUMP key"},
    {"HGETALL key", "HGET key f", "HMGET key f", "HVALS key", "HKEYS key", "HSCAN key 0", "HRANDFIELD key"},
    {"LRANGE key 0 0", "LINDEX key 0", "LPOS key e"},
    {"SMEMBERS key", "SSCAN key 0", "SMISMEMBER key m", "SRANDMEMBER key", "SINTER key", "SUNION key"},
    {"ZRANGE key 0 0", "ZSCORE key m", "ZRANGEBYSCORE key 0 0", "ZREVRANGE key 0 0", "ZSCAN key 0",
     "ZRANK key m", "GEOPOS key m"},
    {"XRANGE key - +", "XREVRANGE key + -", "XREAD STREAMS key 0"},
    {"JSON.GET key", "TS.RANGE key - +"},
};

struct command_right {
    struct filter *filter;
    bool may_run;
};

struct question {
    struct filter *filter;
    struct row *row;
};

struct filter {
    struct batch *batch;
    const struct request *request;
    struct command_right commands[COUNT_OF(readings)][MOST_READINGS];
    size_t next_type;
    struct gather gather;
    char *refusal, *error;
    filter_done done;
    void *context;
    struct question questions[]; /* one a row */
};

static void on_all_answered(struct gather *gather)
{
    struct filter *filter = CONTAINER_OF(gather, struct filter, gather);
    batch_prune(filter->batch);
    filter->done(filter->context, filter->refusal, filter->error);
    free(filter->refusal);
    free(filter->error);
    free(filter);
}

static struct filter *filter_new(struct batch *batch, filter_done done, void *context)
{
    struct filter *filter = alloc_zeroed(sizeof *filter + batch->count * sizeof *filter->questions);
    *filter = (struct filter){.batch = batch, .done = done, .context = context};
    for (size_t i = 0; i < batch->count; i++)
        filter->questions[i] = (struct question){.filter = filter, .row = &batch->at[i]};
    return filter;
}

static void keep_first(char **first, struct slice message)
{
    if (!*first)
        *first = alloc_copy(message.data, message.size);
}

/* Rights
 *
 * A user may read a key if any command that returns its contents is allowed on it. GET settles most keys. For
 * the others, the filter finds a command of each type of value that the user may run at all, and asks with
 * that. One command would do, were it not that ACL selectors give each its own keys. */

static void ask(struct question *question, const char *form, verb_permission done, void *context)
{
    struct words probe = {0};
    for (struct slice words = slice_of(form), word; slice_split(&words, ' ', &word);)
        words_add(&probe, slice_is(word, "key") ? question->row->key : word);
    gather_expect(&question->filter->gather);
    verb_ask(question->filter->request, &probe, done, context);
}

static void note_refusal(struct filter *filter, const char *refusal)
{
    bool is_an_answer = slice_starts_with(slice_of(refusal), SLICE("NOPERM"));
    keep_first(is_an_answer ? &filter->refusal : &filter->error, slice_of(refusal));
}

static void on_right(void *context, const char *refusal)
{
    const struct question *question = context;
    if (refusal)
        note_refusal(question->filter, refusal);
    question->row->unwanted = refusal != NULL;
    gather_arrive(&question->filter->gather);
}

/* Returns NULL if there is none. */
static struct question *first_refused(struct filter *filter)
{
    for (size_t i = 0; i < filter->batch->count; i++)
        if (filter->batch->at[i].unwanted)
            return &filter->questions[i];
    return NULL;
}

static void ask_for_refused(struct filter *filter, const char *form, void (*then)(struct gather *gather))
{
    gather_begin(&filter->gather, then);
    for (size_t i = 0; i < filter->batch->count; i++)
        if (filter->batch->at[i].unwanted)
            ask(&filter->questions[i], form, on_right, &filter->questions[i]);
    gather_end(&filter->gather);
}

/* The first of each type that the user may run. GET has been asked already. */
static const char *next_reading(struct filter *filter)
{
    while (filter->next_type < COUNT_OF(readings)) {
        size_t type = filter->next_type++;
        for (size_t i = 0; i < MOST_READINGS && readings[type][i]; i++) {
            if (filter->commands[type][i].may_run && (type > 0 || i > 0))
                return readings[type][i];
            if (filter->commands[type][i].may_run)
                break;
        }
    }
    return NULL;
}

static void ask_with_next_reading(struct gather *gather)
{
    struct filter *filter = CONTAINER_OF(gather, struct filter, gather);
    if (!first_refused(filter)) {
        free(filter->refusal);
        filter->refusal = NULL;
    }
    const char *form = filter->refusal && !filter->error ? next_reading(filter) : NULL;
    if (form)
        ask_for_refused(filter, form, ask_with_next_reading);
    else
        on_all_answered(gather);
}

/* Redis names the key only if the command itself is allowed. */
static void on_command_tried(void *context, const char *refusal)
{
    struct command_right *command = context;
    command->may_run = !refusal || strstr(refusal, " has no permissions to access the '");
    if (refusal)
        note_refusal(command->filter, refusal);
    gather_arrive(&command->filter->gather);
}

static bool server_has(const char *form)
{
    struct slice words = slice_of(form), name;
    return slice_split(&words, ' ', &name) && commands_find((struct args){&name, 1});
}

static void find_allowed_readings(struct gather *gather)
{
    struct filter *filter = CONTAINER_OF(gather, struct filter, gather);
    struct question *question = filter->error ? NULL : first_refused(filter);
    gather_begin(gather, ask_with_next_reading);
    for (size_t type = 0; question && type < COUNT_OF(readings); type++) {
        for (size_t i = 0; i < MOST_READINGS && readings[type][i]; i++) {
            filter->commands[type][i].filter = filter;
            if (server_has(readings[type][i]))
                ask(question, readings[type][i], on_command_tried, &filter->commands[type][i]);
        }
    }
    gather_end(gather);
}

void filter_by_right(struct batch *batch, const struct request *request, enum key_right right,
                     filter_done done, void *context)
{
    if (verb_is_trusted(request)) {
        done(context, NULL, NULL);
        return;
    }
    struct filter *filter = filter_new(batch, done, context);
    filter->request = request;
    for (size_t i = 0; i < batch->count; i++)
        batch->at[i].unwanted = true;
    if (right == RIGHT_TO_READ)
        ask_for_refused(filter, readings[0][0], find_allowed_readings);
    else
        ask_for_refused(filter, "SET key value", on_all_answered);
}

/* Presence */

static void on_presence(void *context, const redisReply *reply)
{
    const struct question *question = context;
    if (value_is_error(reply))
        keep_first(&question->filter->error, value_bytes(reply));
    question->row->unwanted = value_integer(reply) == 0;
    gather_arrive(&question->filter->gather);
}

void filter_by_presence(struct batch *batch, int db, filter_done done, void *context)
{
    struct filter *filter = filter_new(batch, done, context);
    gather_begin(&filter->gather, on_all_answered);
    for (size_t i = 0; i < batch->count; i++) {
        gather_expect(&filter->gather);
        struct control_call call = {.db = db, .slot = batch->at[i].slot, .follow_ask = true, .probe = true};
        call.words = WORDS("EXISTS");
        words_add(&call.words, batch->at[i].key);
        control_send(&call, on_presence, &filter->questions[i]);
    }
    gather_end(&filter->gather);
}

#include "pass/filter.h"

#include "base/gather.h"

#include <stdlib.h>

struct question {
    struct filter *filter;
    struct row *row;
};

struct filter {
    struct batch *batch;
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

/* Expects an answer for each row. */
static struct filter *filter_new(struct batch *batch, filter_done done, void *context)
{
    struct filter *filter = alloc_zeroed(sizeof *filter + batch->count * sizeof *filter->questions);
    *filter = (struct filter){.batch = batch, .done = done, .context = context};
    gather_begin(&filter->gather, on_all_answered);
    for (size_t i = 0; i < batch->count; i++) {
        filter->questions[i] = (struct question){.filter = filter, .row = &batch->at[i]};
        gather_expect(&filter->gather);
    }
    return filter;
}

static void keep_first(char **first, struct slice message)
{
    if (!*first)
        *first = alloc_copy(message.data, message.size);
}

static void on_right(void *context, const char *refusal)
{
    const struct question *question = context;
    if (refusal) {
        bool answered = slice_starts_with(slice_of(refusal), SLICE("NOPERM"));
        keep_first(answered ? &question->filter->refusal : &question->filter->error, slice_of(refusal));
        question->row->unwanted = true;
    }
    gather_arrive(&question->filter->gather);
}

void filter_by_right(struct batch *batch, const struct request *request, enum key_right right,
                     filter_done done, void *context)
{
    if (verb_is_trusted(request)) {
        done(context, NULL, NULL);
        return;
    }
    struct filter *filter = filter_new(batch, done, context);
    for (size_t i = 0; i < batch->count; i++) {
        struct words probe = WORDS(right == RIGHT_TO_READ ? "GET" : "SET");
        words_add(&probe, batch->at[i].key);
        if (right == RIGHT_TO_WRITE)
            words_add_text(&probe, "");
        verb_ask(request, &probe, on_right, &filter->questions[i]);
    }
    gather_end(&filter->gather);
}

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
    for (size_t i = 0; i < batch->count; i++) {
        struct control_call call = {.db = db, .slot = batch->at[i].slot, .follow_ask = true, .probe = true};
        call.words = WORDS("EXISTS");
        words_add(&call.words, batch->at[i].key);
        control_send(&call, on_presence, &filter->questions[i]);
    }
    gather_end(&filter->gather);
}

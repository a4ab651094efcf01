#include "pass/keyspace.h"

#include "base/gather.h"

#include <stdlib.h>

static struct script list_script = {.source =
#include "pass/keyspace.lua.h"
};

void keyspace_list(struct walk *walk, walk_reader reader)
{
    struct control_call call = {.script = &list_script, .probe = true};
    words_add_integer(&call.words, walk->position.cursor);
    words_add_integer(&call.words, walk->step_size);
    walk_send(walk, &call, reader);
}

const redisReply *keyspace_page(struct walk *walk, const redisReply *reply)
{
    int64_t cursor = value_integer(value_at(reply, 0));
    walk->step.reached = (struct position){.cursor = cursor, .finished = cursor == 0};
    return value_at(reply, 1);
}

void keyspace_read(struct walk *walk, const redisReply *reply)
{
    struct step *step = &walk->step;
    const redisReply *keys = keyspace_page(walk, reply);
    for (size_t i = 0; i < value_count(keys); i++) {
        struct slice key = value_bytes(value_at(keys, i));
        step->checked += !own_key_is(key);
        if (options_cover(&walk->pass->options, key))
            batch_add(&step->keys, key);
    }
}

struct survey {
    struct gather gather;
    struct databases databases;
    char *error;
    keyspace_surveyed done;
    void *context;
};

struct question {
    struct survey *survey;
    struct node *node;
};

/* The number after `name` in a line like "db3:keys=7,expires=2,avg_ttl=0", or -1. */
static int64_t number_after(struct slice line, const char *name)
{
    const char *at = memmem(line.data, line.size, name, strlen(name));
    return at ? strtoll(at + strlen(name), NULL, 10) : -1;
}

static void add_databases(struct databases *databases, struct node *node, struct slice info)
{
    for (struct slice line; slice_split(&info, '\n', &line);) {
        if (!slice_starts_with(line, SLICE("db")))
            continue;
        databases->at = alloc_resize(databases->at, (databases->count + 1) * sizeof *databases->at);
        databases->at[databases->count++] = (struct database){
            .node = node,
            .db = (int)number_after(line, "db"),
            .keys = number_after(line, "keys="),
            .expiring = number_after(line, ",expires="),
        };
    }
}

static void on_info(void *context, const redisReply *reply)
{
    struct question question = *(struct question *)context;
    free(context);
    struct survey *survey = question.survey;
    if (!value_is_error(reply))
        add_databases(&survey->databases, question.node, value_bytes(reply));
    else if (!survey->error)
        survey->error = alloc_printf("%s", reply->str);
    gather_arrive(&survey->gather);
}

static void on_surveyed(struct gather *gather)
{
    struct survey *survey = CONTAINER_OF(gather, struct survey, gather);
    survey->done(survey->context, survey->databases, survey->error);
    free(survey->databases.at);
    free(survey->error);
    free(survey);
}

void keyspace_survey(keyspace_surveyed done, void *context)
{
    struct survey *survey = alloc_zeroed(sizeof *survey);
    *survey = (struct survey){.done = done, .context = context};
    gather_begin(&survey->gather, on_surveyed);
    for (size_t i = 0; i < topology_master_count(); i++) {
        struct question *question = alloc_zeroed(sizeof *question);
        *question = (struct question){survey, topology_master(i)};
        struct control_call call = {.node = question->node, .slot = NO_SLOT, .probe = true};
        call.words = WORDS("INFO", "keyspace");
        gather_expect(&survey->gather);
        control_send(&call, on_info, question);
    }
    gather_end(&survey->gather);
}

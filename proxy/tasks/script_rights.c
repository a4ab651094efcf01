#include "tasks/script_rights.h"

#include "base/gather.h"
#include "tasks/partition.h"

#include <stdlib.h>

#define KEY(kind) (1U << (kind))
#define SETS (KEY(OWN_PENDING) | KEY(OWN_DELIVERED) | KEY(OWN_DEAD) | KEY(OWN_LEDGER))

/* Each command of the scripts, the keys that it is run on, and how many more words it takes. */
static const struct need {
    const char *command;
    unsigned keys;
    int more_words;
} needs[] = {
    {"hmget", KEY(OWN_TASKS), 1},
    {"hget", KEY(OWN_QUEUES), 1},
    {"hset", KEY(OWN_TASKS) | KEY(OWN_QUEUES) | KEY(OWN_STAMPS), 2},
    {"hdel", KEY(OWN_TASKS) | KEY(OWN_QUEUES) | KEY(OWN_STAMPS), 1},
    {"hrandfield", KEY(OWN_QUEUES), 0},
    {"zadd", SETS, 2},
    {"zrem", SETS, 1},
    {"hincrby", KEY(OWN_STAMPS), 2},
};

struct check {
    const struct request *request;
    struct gather answers;
    struct buffer lacking; /* " +zadd +zrem" */
    char *error;           /* if Redis could not say */
    verb_permission done;
    void *context;
};

struct question {
    struct check *check;
    const char *command;
};

static void answered(void *context, const char *refusal)
{
    struct question question = *(struct question *)context;
    struct check *check = question.check;
    free(context);
    if (refusal && slice_starts_with(slice_of(refusal), SLICE("NOPERM"))) {
        if (!slice_contains(buffer_slice(&check->lacking), slice_of(question.command)))
            buffer_printf(&check->lacking, " +%s", question.command);
    } else if (refusal && !check->error) {
        check->error = alloc_printf("%s", refusal);
    }
    gather_arrive(&check->answers);
}

static void ask(struct check *check, const char *command, struct words *arguments)
{
    struct question *question = alloc_zeroed(sizeof *question);
    *question = (struct question){check, command};
    struct words words = WORDS(command);
    words_add_all(&words, arguments);
    words_free(arguments);
    gather_expect(&check->answers);
    verb_ask(check->request, &words, answered, question);
}

static void ask_for_need(struct check *check, const struct need *need, unsigned keys_used)
{
    for (enum own_key kind = 0; kind < OWN_KEY_COUNT; kind++) {
        if (!(need->keys & keys_used & KEY(kind)))
            continue;
        struct words arguments = {0};
        words_add_own_key(&arguments, kind, NO_SLOT);
        for (int i = 0; i < need->more_words; i++)
            words_add_text(&arguments, "0");
        ask(check, need->command, &arguments);
    }
}

static void ask_for_eval(struct check *check, struct slice list)
{
    struct words keys = {0}, arguments = WORDS("");
    partition_add_keys(&keys, NO_SLOT);
    if (list.data) {
        words_add_own_key(&keys, OWN_STAMPS, NO_SLOT);
        words_add(&keys, list);
    }
    words_add_integer(&arguments, (int64_t)keys.count);
    words_add_all(&arguments, &keys);
    words_free(&keys);
    ask(check, "eval", &arguments);
}

static void all_answered(struct gather *answers)
{
    struct check *check = CONTAINER_OF(answers, struct check, answers);
    struct slice lacking = buffer_slice(&check->lacking);
    if (!check->error && lacking.size > 0)
        check->error =
            alloc_printf("NOPERM inside MULTI a task is changed by a script that runs as your user, "
                         "which lacks%.*s on the keys ~" OWN_PREFIX "*",
                         (int)lacking.size, lacking.data);
    check->done(check->context, check->error);
    buffer_free(&check->lacking);
    free(check->error);
    free(check);
}

void script_rights_check(const struct request *request, struct slice list, verb_permission done,
                         void *context)
{
    struct check *check = alloc_zeroed(sizeof *check);
    *check = (struct check){.request = request, .done = done, .context = context};
    gather_begin(&check->answers, all_answered);
    ask_for_eval(check, list);
    struct words arguments = {0};
    ask(check, "time", &arguments);
    for (size_t i = 0; i < COUNT_OF(needs); i++)
        ask_for_need(check, &needs[i], list.data ? ~0U : ~KEY(OWN_STAMPS));
    if (list.data) {
        words_add(&arguments, list);
        ask(check, "llen", &arguments);
    }
    gather_end(&check->answers);
}

#include "tasks/rights.h"

#include "base/gather.h"
#include "tasks/store.h"

#include <stdlib.h>

/* Queues */

/* The commands that stand for each access, for a list, a list with RIGHT, and a stream. Any one is enough,
 * except for ACCESS_PUSH_AND_READ. KEY stands for the queue. */
#define LPUSH "LPUSH KEY task"
#define RPUSH "RPUSH KEY task"
#define XADD "XADD KEY * id task"
#define POPS "RPOP KEY", "BRPOP KEY 0", "LPOP KEY", "BLPOP KEY 0"

static const char *const like_effects[][3][6] = {
    [ACCESS_PUSH] = {{LPUSH}, {RPUSH}, {XADD}},
    [ACCESS_PUSH_AND_READ] = {{LPUSH, "LRANGE KEY 0 0"}, {RPUSH, "LRANGE KEY 0 0"}, {XADD, "XRANGE KEY - +"}},
    [ACCESS_POP_OR_PUSH] = {{POPS, LPUSH}, {POPS, RPUSH}, {XADD, "XREADGROUP GROUP g c STREAMS KEY >"}},
    [ACCESS_POP] = {{POPS}},
    [ACCESS_ANY_PUSH] = {{LPUSH, RPUSH, XADD}},
    [ACCESS_LENGTH] = {{"LLEN KEY", "XLEN KEY"}},
};

struct answer {
    struct slice target;         /* owned */
    const char *const *commands; /* not yet asked about */
    char *refusal;
    UT_hash_handle hh;
};

static bool is_denial(const char *refusal)
{
    return slice_starts_with(slice_of(refusal), SLICE("NOPERM"));
}

static void ask_next(struct rights *rights);

/* Of several denials, the first is shown. */
static void answered(void *context, const char *refusal)
{
    struct rights *rights = context;
    struct answer *answer = rights->asking;
    if (!refusal || !is_denial(refusal) || !answer->refusal) {
        free(answer->refusal);
        answer->refusal = refusal ? alloc_printf("%s", refusal) : NULL;
    }
    bool is_open = rights->access == ACCESS_PUSH_AND_READ ? !refusal : refusal && is_denial(refusal);
    if (is_open && *answer->commands)
        ask_next(rights);
    else
        rights->resume(rights);
}

static void ask_next(struct rights *rights)
{
    struct words command = {0};
    for (struct slice rest = slice_of(*rights->asking->commands++), word; slice_split(&rest, ' ', &word);)
        words_add(&command, slice_equal(word, SLICE("KEY")) ? target_queue(rights->asking->target) : word);
    verb_ask(rights->request, &command, answered, rights);
}

static void start_asking(struct rights *rights, struct slice target)
{
    size_t kind = target_kind(target) == TARGET_STREAM ? 2 : target_kind(target) == TARGET_LIST_RIGHT;
    struct answer *answer = alloc_zeroed(sizeof *answer);
    *answer = (struct answer){slice_copy(target), .commands = like_effects[rights->access][kind]};
    HASH_ADD_KEYPTR(hh, rights->answers, answer->target.data, target.size, answer);
    rights->asking = answer;
    ask_next(rights);
}

enum verdict rights_check(struct rights *rights, struct slice target, const char **message)
{
    if (verb_is_trusted(rights->request))
        return VERDICT_GRANTED;
    struct answer *answer = NULL;
    HASH_FIND(hh, rights->answers, target.data, target.size, answer);
    if (!answer) {
        start_asking(rights, target);
        return VERDICT_AWAITED;
    }
    if (!answer->refusal)
        return VERDICT_GRANTED;
    *message = answer->refusal;
    return is_denial(*message) ? VERDICT_REFUSED : VERDICT_FAILED;
}

enum verdict rights_check_queue(struct rights *rights, struct slice queue, const char **message)
{
    struct buffer target = {0};
    target_write(&target, TARGET_LIST, queue);
    enum verdict verdict = rights_check(rights, buffer_slice(&target), message);
    buffer_free(&target);
    return verdict;
}

void rights_free(struct rights *rights)
{
    struct answer *answer = rights->answers;
    HASH_CLEAR(hh, rights->answers);
    while (answer) {
        struct answer *next = answer->hh.next;
        free((void *)answer->target.data);
        free(answer->refusal);
        free(answer);
        answer = next;
    }
}

/* Scripts inside MULTI. docs/timeouts.md lists these rights. */

#define KEY(kind) (1U << (kind))
#define SETS (KEY(OWN_PENDING) | KEY(OWN_DELIVERED) | KEY(OWN_DEAD) | KEY(OWN_LEDGER))

/* Each command of the scripts, the keys that it is run on, and how many more words it takes. */
static const struct need {
    const char *command;
    unsigned keys;
    int more_words;
} needs[] = {
    {"hmget", KEY(OWN_TASKS) | KEY(OWN_QUEUES), 1},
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

static void need_answered(void *context, const char *refusal)
{
    struct question question = *(struct question *)context;
    struct check *check = question.check;
    free(context);
    if (refusal && is_denial(refusal)) {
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
    verb_ask(check->request, &words, need_answered, question);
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

#include "tasks/rights.h"

#include "tasks/target.h"

#include <stdlib.h>
#include <uthash.h>

struct answer {
    struct slice target; /* owned */
    char *refusal;
    UT_hash_handle hh;
};

static void answered(void *context, const char *refusal)
{
    struct rights *rights = context;
    if (refusal)
        rights->asking->refusal = alloc_printf("%s", refusal);
    rights->resume(rights);
}

static void ask(struct rights *rights, const char *name, struct words arguments, verb_permission done)
{
    struct words command = WORDS(name);
    words_add(&command, target_queue(rights->asking->target));
    words_add_all(&command, &arguments);
    words_free(&arguments);
    verb_ask(rights->request, &command, done, rights);
}

static void write_answered(void *context, const char *refusal)
{
    struct rights *rights = context;
    if (refusal || !rights->reads)
        answered(rights, refusal);
    else if (target_kind(rights->asking->target) == TARGET_STREAM)
        ask(rights, "XRANGE", WORDS("-", "+"), answered);
    else
        ask(rights, "LRANGE", WORDS("0", "0"), answered);
}

static void start_asking(struct rights *rights, struct slice target)
{
    struct answer *answer = alloc_zeroed(sizeof *answer);
    answer->target = slice_copy(target);
    HASH_ADD_KEYPTR(hh, rights->answers, answer->target.data, target.size, answer);
    rights->asking = answer;
    if (target_kind(target) == TARGET_STREAM)
        ask(rights, "XADD", WORDS("*", "id", "task"), write_answered);
    else
        ask(rights, target_kind(target) == TARGET_LIST_RIGHT ? "RPUSH" : "LPUSH", WORDS("task"),
            write_answered);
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
    return slice_starts_with(slice_of(*message), SLICE("NOPERM")) ? VERDICT_REFUSED : VERDICT_FAILED;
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

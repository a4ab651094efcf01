#include "upstream/masters.h"

#include "base/loop.h"

#include <stdlib.h>

struct asking {
    const struct masters_question *question; /* NULL once it is done */
    void *context;
    struct timer *deadline;
    size_t awaited;
    char *error;
    struct part {
        struct asking *asking;
        struct node *master;
    } parts[];
};

static void conclude(struct asking *asking)
{
    const struct masters_question *question = asking->question;
    asking->question = NULL;
    if (question)
        question->done(asking->context, asking->error);
    if (asking->awaited > 0)
        return;
    timer_free(asking->deadline);
    free(asking->error);
    free(asking);
}

static void on_deadline(void *context)
{
    struct asking *asking = context;
    if (asking->awaited > 0 && !asking->error)
        asking->error = alloc_printf("ERR lcnproxy has had no answer from a master in time");
    conclude(asking);
}

static void on_reply(void *context, const redisReply *reply)
{
    const struct part *part = context;
    struct asking *asking = part->asking;
    if (value_is_error(reply) && !asking->error)
        asking->error = alloc_printf("%s", reply->str);
    if (!value_is_error(reply) && asking->question && asking->question->read)
        asking->question->read(asking->context, part->master, reply);
    if (--asking->awaited == 0)
        conclude(asking);
}

void masters_ask(const struct masters_question *question, void *context)
{
    size_t count = topology_master_count();
    struct asking *asking = alloc_zeroed(sizeof *asking + count * sizeof *asking->parts);
    *asking = (struct asking){question, context, .deadline = timer_new(on_deadline, asking)};
    for (size_t i = 0; i < count; i++) {
        struct control_call call = {.node = topology_master(i), .slot = NO_SLOT};
        asking->parts[i] = (struct part){asking, call.node};
        if (!question->prepare(context, &call))
            continue;
        asking->awaited++;
        control_send(&call, on_reply, &asking->parts[i]);
    }
    if (asking->awaited == 0 || question->patience_us > 0)
        timer_start(asking->deadline, asking->awaited ? question->patience_us : 0);
}

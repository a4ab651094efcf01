#include "tasks/count.h"

#include "tasks/partition.h"
#include "tasks/search.h"
#include "tasks/syntax.h"

#include <stdlib.h>

struct sum {
    struct request *request;
    struct gather partitions;
    int64_t total;
    char *error;
};

static struct script count_script = {.source =
#include "tasks/count.lua.h"
};

static void all_counted(struct gather *partitions)
{
    struct sum *sum = CONTAINER_OF(partitions, struct sum, partitions);
    if (sum->error)
        resp_error(&sum->request->reply, "%s", sum->error);
    else
        resp_integer(&sum->request->reply, sum->total);
    request_finish(sum->request);
    free(sum->error);
    free(sum);
}

static void partition_counted(void *context, const redisReply *reply)
{
    struct sum *sum = context;
    if (value_is_error(reply) && !sum->error)
        sum->error = alloc_printf("%s", reply->str);
    sum->total += value_integer(reply);
    gather_arrive(&sum->partitions);
}

/* The state, if the command has no other filter; else NULL. */
static const char *lone_state(struct args args)
{
    if (args.count == 2)
        return "pending";
    return args.count == 4 && slice_is(args.at[2], "STATE") ? syntax_state_named(args.at[3]) : NULL;
}

static void count_state(struct request *request)
{
    struct sum *sum = alloc_zeroed(sizeof *sum);
    sum->request = request;
    gather_begin(&sum->partitions, all_counted);
    for (size_t i = 0; i < partition_count(); i++) {
        struct control_call call =
            partition_call(&count_script, (struct partition_key){request->db, partition_slot(i)});
        call.probe = true;
        words_add_text(&call.words, lone_state(request->args));
        gather_expect(&sum->partitions);
        control_send(&call, partition_counted, sum);
    }
    gather_end(&sum->partitions);
}

static void count_one(struct search *search, struct found_task *task)
{
    (void)task;
    search->total++;
}

/* Without a filter it is like DBSIZE, which counts what the user may not see too. */
void timeout_count(struct request *request)
{
    static const struct search_kind kind = {.reads = true, .default_state = "pending", .take = count_one};
    if (request->args.count == 2 || (lone_state(request->args) && verb_is_trusted(request))) {
        struct words command = WORDS("DBSIZE");
        verb_require(request, &command, count_state);
    } else {
        search_start(request, &kind);
    }
}

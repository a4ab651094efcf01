#include "tasks/counts.h"

#include "base/gather.h"
#include "base/loop.h"
#include "tasks/survey.h"
#include "upstream/facts.h"

#include <stdlib.h>

struct counting {
    struct task_counts counts;
    struct gather masters;
    bool failed;
    void (*done)(void *context, const struct task_counts *counts);
    void *context;
};

static struct script counts_script = {.source =
#include "tasks/counts.lua.h"
};

static void all_counted(struct gather *masters)
{
    struct counting *counting = CONTAINER_OF(masters, struct counting, masters);
    counting->done(counting->context, counting->failed ? NULL : &counting->counts);
    free(counting);
}

static void counted(void *context, const redisReply *reply)
{
    struct counting *counting = context;
    counting->failed |= value_is_error(reply);
    counting->counts.pending += value_integer(value_at(reply, 0));
    counting->counts.overdue += value_integer(value_at(reply, 1));
    counting->counts.unacknowledged += value_integer(value_at(reply, 2));
    counting->counts.dead += value_integer(value_at(reply, 3));
    gather_arrive(&counting->masters);
}

static void ask_masters(void *context)
{
    struct counting *counting = context;
    size_t masters = facts.known ? topology_master_count() : 0;
    counting->failed = masters == 0;
    gather_begin(&counting->masters, all_counted);
    for (size_t i = 0; i < masters; i++) {
        gather_expect(&counting->masters);
        survey_node(topology_master(i), &counts_script, counted, counting);
    }
    gather_end(&counting->masters);
}

void task_counts_read(void (*done)(void *context, const struct task_counts *counts), void *context)
{
    struct counting *counting = alloc_zeroed(sizeof *counting);
    *counting = (struct counting){.done = done, .context = context};
    loop_after(0, ask_masters, counting);
}

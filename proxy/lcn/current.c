/* current.c: LCN CURRENT, a number that every earlier write is at or below and every later one above.
 * In a Cluster numbers follow each node's clock, so it takes the fastest clock and waits for the slowest. */
#include "base/gather.h"
#include "base/loop.h"
#include "lifecycle/lcn.h"
#include "pass/snapshot.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    BATCH_LEAD_US = MILLISECOND_US, /* how far a batch of writes can push a slot's numbers past the clock */
    LONGEST_WAIT_US = 5 * SECOND_US,
};

struct poll {
    struct request *request;
    struct gather gather;
    int64_t lowest, highest;
};

static void finish(void *context)
{
    struct poll *poll = context;
    if (buffer_size(&poll->request->reply) == 0)
        resp_integer(&poll->request->reply, poll->highest);
    request_finish(poll->request);
    free(poll);
}

static void wait_for_slowest_clock(struct poll *poll)
{
    poll->highest += BATCH_LEAD_US;
    int64_t wait_us = poll->highest - poll->lowest;
    if (wait_us > LONGEST_WAIT_US) {
        resp_error(&poll->request->reply, "ERR the clocks of the Cluster's masters differ by %lld seconds",
                   (long long)(wait_us / SECOND_US));
        finish(poll);
        return;
    }
    loop_after(wait_us, finish, poll);
}

static void on_snapshot(void *context, const redisReply *reply)
{
    struct poll *poll = context;
    struct buffer *out = &poll->request->reply;
    if (value_is_error(reply) && buffer_size(out) == 0)
        resp_error(out, "%s", reply->str);
    int64_t current = snapshot_of(reply).current;
    poll->lowest = MIN(poll->lowest, current);
    poll->highest = MAX(poll->highest, current);
    gather_arrive(&poll->gather);
}

static void on_all_answered(struct gather *gather)
{
    struct poll *poll = CONTAINER_OF(gather, struct poll, gather);
    if (topology_is_cluster() && buffer_size(&poll->request->reply) == 0)
        wait_for_slowest_clock(poll);
    else
        finish(poll);
}

void lcn_current(struct request *request)
{
    struct poll *poll = alloc_zeroed(sizeof *poll);
    *poll = (struct poll){.request = request, .lowest = INT64_MAX};
    gather_begin(&poll->gather, on_all_answered);
    for (size_t i = 0; i < topology_master_count(); i++) {
        struct control_call call = snapshot_call(topology_master(i), request->db);
        gather_expect(&poll->gather);
        control_send(&call, on_snapshot, poll);
    }
    gather_end(&poll->gather);
}

#include "tasks/failures.h"

#include "base/health.h"
#include "base/log.h"
#include "base/loop.h"
#include "tasks/stats.h"

#include <stdlib.h>

enum {
    /* Every call that fails is tried again within a second, by this proxy or another. A success proves less,
     * since it may be of another kind of call, or in another partition. */
    QUIET_US = 1500 * MILLISECOND_US,
};

static struct health_source health = {.job = HEALTH_DISPATCH};
static struct timer *recovery;

static void recover(void *context)
{
    (void)context;
    health_report(&health, NULL);
}

/* A server that is out of reach, or a slot on the move, says nothing about this proxy. In a Cluster it must
 * not make every proxy look unfit. */
static bool will_pass(struct slice error)
{
    static const char *const starts[] = {"ERR lcnproxy ", "MOVED", "ASK",        "TRYAGAIN", "CLUSTERDOWN",
                                         "LOADING",       "BUSY",  "MASTERDOWN", "READONLY", "UNBLOCKED"};
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (slice_starts_with(error, slice_of(starts[i])))
            return true;
    return slice_contains(error, SLICE(" cluster ")) || slice_contains(error, SLICE(" slot"));
}

void dispatch_note_failure(const char *doing, struct slice error)
{
    timeout_stats.dispatch_failures++;
    char *problem = alloc_printf("%s failed: %.*s", doing, (int)error.size, error.data);
    if (will_pass(error)) {
        log_warning("%s; it will be tried again", problem);
    } else {
        if (!health.problem)
            health_report(&health, problem);
        if (!recovery)
            recovery = timer_new(recover, NULL);
        timer_start(recovery, QUIET_US);
    }
    free(problem);
}

bool dispatch_failed(const char *doing, const redisReply *reply)
{
    if (value_is_error(reply))
        dispatch_note_failure(doing, value_bytes(reply));
    return value_is_error(reply);
}

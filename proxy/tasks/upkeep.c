#include "tasks/upkeep.h"

#include "base/log.h"
#include "base/loop.h"
#include "tasks/failures.h"
#include "tasks/stats.h"
#include "tasks/survey.h"
#include "upstream/facts.h"

#define WARNING_FILL 0.25

enum {
    /* Longer than it takes every master to report again. */
    LARGEST_STANDS_US = 2 * SECOND_US,
    WARN_EVERY_US = 600 * SECOND_US,
};

/* The elements of what upkeep.lua returns, after survey's error. */
enum {
    UPKEEP_EXPIRING = 1,
    UPKEEP_LARGEST_SLOT,
    UPKEEP_LARGEST_BYTES,
};

struct script upkeep_script = {.source =
#include "tasks/upkeep.lua.h"
};
static struct script persist_script = {.source =
#include "tasks/persist.lua.h"
};

static int64_t largest_bytes, largest_until_us, next_warning_us;

static void persisted(void *context, const redisReply *reply)
{
    const struct partition *partition = context;
    if (dispatch_failed("tasks are about to expire, and taking the TTL off their keys", reply) ||
        value_integer(reply) == 0)
        return;
    timeout_stats.ttls_removed += (uint64_t)value_integer(reply);
    log_warning(
        "something gave the keys that hold the tasks of database %d a TTL, which would have lost them. "
        "The TTL was removed; make clean-up scripts skip the keys " OWN_PREFIX "*",
        partition->key.db);
}

double upkeep_partition_fill(void)
{
    return (double)largest_bytes / (double)facts.max_bulk_size;
}

static void note_size(int slot, int64_t bytes)
{
    if (bytes < largest_bytes && loop_now_us() < largest_until_us)
        return;
    largest_bytes = bytes;
    largest_until_us = loop_now_us() + LARGEST_STANDS_US;
    if (upkeep_partition_fill() <= WARNING_FILL || loop_now_us() < next_warning_us)
        return;
    next_warning_us = loop_now_us() + WARN_EVERY_US;
    log_warning(
        "the tasks in slot %d take about %lld bytes in one key. MIGRATE cannot move a key of over %zu "
        "(proto-max-bulk-len), which would block a reshard: keep large payloads in keys of their own",
        slot, (long long)bytes, facts.max_bulk_size);
}

void upkeep_take(const redisReply *reply)
{
    const redisReply *expiring = value_at(reply, UPKEEP_EXPIRING);
    for (size_t i = 0; i < value_count(expiring); i++) {
        struct partition *partition = survey_partition(value_at(expiring, i));
        struct control_call call = partition_call(&persist_script, partition->key);
        control_send(&call, persisted, partition);
    }
    note_size((int)value_integer(value_at(reply, UPKEEP_LARGEST_SLOT)),
              value_integer(value_at(reply, UPKEEP_LARGEST_BYTES)));
}

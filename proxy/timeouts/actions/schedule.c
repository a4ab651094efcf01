#include "timeouts/actions/schedule.h"

#include "base/loop.h"
#include "base/utf8.h"
#include "settings/settings.h"
#include "timeouts/store/partition.h"
#include "timeouts/store/target.h"

#include <stdio.h>

enum {
    LONGEST_NAME = 64 * 1024,
};

static struct script reserve_script = {.source =
#include "timeouts/actions/cluster_reserve.lua.h"
};

bool schedule_check(const struct schedule *schedule, struct buffer *error)
{
    if (schedule->id.size > LONGEST_NAME || schedule->queue.size > LONGEST_NAME)
        buffer_printf(error, "ERR the %s is longer than the limit of %d bytes",
                      schedule->id.size > LONGEST_NAME ? "id" : "name of the queue", LONGEST_NAME);
    else if ((int64_t)schedule->payload.size > settings->timeout_max_payload)
        buffer_printf(error, "ERR the payload is larger than the limit of %lld bytes (timeout-max-payload)",
                      (long long)settings->timeout_max_payload);
    else if (own_key_is(schedule->queue))
        buffer_printf(error, "ERR keys that start with '" OWN_PREFIX "' are reserved and cannot be a queue");
    else if (!schedule->raw && !(utf8_is_valid(schedule->id) && utf8_is_valid(schedule->payload)))
        buffer_printf(error, "ERR the %s is not valid UTF-8, which only RAW can deliver",
                      utf8_is_valid(schedule->id) ? "payload" : "id");
    return buffer_size(error) == 0;
}

/* In the form that plan.lua reads. */
static void add_plan(struct words *words, const struct schedule *schedule, const struct operation *operation)
{
    const char *form = schedule->raw ? "R" : schedule->payload.data ? "P" : "N";
    struct buffer plan = {0};
    buffer_printf(&plan, "%s %lld %lld %.15g %lld %zu ", form, (long long)schedule->every_ms,
                  (long long)schedule->retry_ms, schedule->backoff, (long long)schedule->attempts,
                  buffer_size(&operation->user));
    buffer_append(&plan, buffer_slice(&operation->user));
    buffer_append(&plan, buffer_slice(&operation->target));
    words_add(words, buffer_slice(&plan));
    buffer_free(&plan);
}

/* In the order that schedule.lua reads. */
void schedule_add(const struct schedule *schedule, struct operation *operation)
{
    if (operation->count == 0)
        target_write(&operation->target, schedule->queue, schedule->stream);
    char time[24];
    (void)snprintf(time, sizeof time, "%s%lld", schedule->absolute ? "" : "+", (long long)schedule->time_ms);

    struct words *words = &operation_add_row(operation, schedule->id)->words;
    words_add_text(words, schedule->only_if_new ? "NX" : schedule->only_if_present ? "XX" : "");
    words_add_text(words, time);
    add_plan(words, schedule, operation);
    words_add(words, schedule->payload);
}

void schedule_reserve_queue(const struct operation *operation)
{
    static struct buffer last_queue;
    static int64_t repeat_at_us;
    struct slice queue = target_queue(buffer_slice(&operation->target));
    if (!topology_is_cluster() ||
        (slice_equal(queue, buffer_slice(&last_queue)) && loop_now_us() < repeat_at_us))
        return;
    buffer_free(&last_queue);
    buffer_append(&last_queue, queue);
    repeat_at_us = loop_now_us() + SECOND_US;

    struct own_call call =
        partition_call(&reserve_script, (struct partition_key){operation->request->db, topology_slot(queue)});
    own_call_add_key(&call, queue);
    own_send(&call, NULL, NULL);
}

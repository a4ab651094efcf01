#include "tasks/schedule.h"

#include "base/loop.h"
#include "base/utf8.h"
#include "settings/settings.h"
#include "tasks/pack.h"
#include "tasks/partition.h"

static struct script reserve_script = {.source =
#include "tasks/cluster_reserve.lua.h"
};

bool schedule_check(const struct schedule *schedule, struct buffer *error)
{
    if (!syntax_check_size("id", schedule->id, error) ||
        !syntax_check_size("name of the queue", schedule->queue, error))
        return false;
    if ((int64_t)schedule->payload.size > settings->timeout_max_payload)
        buffer_printf(error, "ERR the payload is larger than the limit of %lld bytes (timeout-max-payload)",
                      (long long)settings->timeout_max_payload);
    else if (own_key_is(schedule->queue))
        buffer_printf(error, "ERR keys that start with '" OWN_PREFIX "' are reserved and cannot be a queue");
    else if (!schedule->raw && !(utf8_is_valid(schedule->id) && utf8_is_valid(schedule->payload)))
        buffer_printf(error, "ERR the %s is not valid UTF-8, which only RAW can deliver",
                      utf8_is_valid(schedule->id) ? "payload" : "id");
    return buffer_size(error) == 0;
}

/* In the order that plan.lua reads. Every task stores its plan, so what is unused at the end is left out. */
static void pack_plan(struct buffer *out, const struct schedule *schedule, const struct operation *operation)
{
    struct buffer plan = {0};
    pack_bytes(&plan, buffer_slice(&operation->target));
    operation_pack_user(operation, &plan);
    pack_boolean(&plan, schedule->raw);
    pack_integer_or_nil(&plan, schedule->every_ms);
    bool has_rare_options =
        schedule->max_delay_ms || schedule->jitter > 0 || schedule->no_overlap || schedule->cron.data;
    if (schedule->retry_ms || has_rare_options) {
        pack_integer_or_nil(&plan, schedule->retry_ms);
        pack_integer_or_nil(&plan, schedule->retry_ms ? schedule->attempts : 0);
    }
    if (schedule->backoff > 1 || has_rare_options)
        pack_double(&plan, schedule->backoff);
    if (has_rare_options) {
        pack_integer_or_nil(&plan, schedule->max_delay_ms);
        if (schedule->jitter > 0)
            pack_double(&plan, schedule->jitter);
        else
            pack_nil(&plan);
        pack_boolean(&plan, schedule->no_overlap);
        pack_bytes_or_nil(&plan, schedule->cron);
        pack_bytes_or_nil(&plan, schedule->zone);
    }
    pack_bytes(out, buffer_slice(&plan));
    buffer_free(&plan);
}

/* In the order that schedule.lua reads. */
struct buffer *schedule_add(const struct schedule *schedule, struct operation *operation)
{
    if (operation->count == 0)
        target_write(&operation->target, schedule->target_kind, schedule->queue);
    struct buffer *values = &operation_add_row(operation, schedule->id)->values;
    pack_boolean(values, schedule->only_if_new);
    pack_boolean(values, schedule->only_if_present);
    pack_boolean(values, schedule->deadline.absolute);
    pack_integer(values, schedule->deadline.ms);
    pack_integer_or_nil(values, schedule->clock_guess_ms);
    pack_plan(values, schedule, operation);
    if (schedule->payload.data)
        pack_bytes(values, schedule->payload);
    return values;
}

void schedule_reserve_queue(const struct operation *operation)
{
    static struct buffer last_queue;
    static int last_db;
    static int64_t repeat_at_us;
    struct slice queue = target_queue(buffer_slice(&operation->target));
    if (!topology_is_cluster() || (slice_equal(queue, buffer_slice(&last_queue)) &&
                                   operation->request->db == last_db && loop_now_us() < repeat_at_us))
        return;
    buffer_free(&last_queue);
    buffer_append(&last_queue, queue);
    last_db = operation->request->db;
    repeat_at_us = loop_now_us() + SECOND_US;

    struct control_call call =
        partition_call(&reserve_script, (struct partition_key){operation->request->db, topology_slot(queue)});
    control_call_add_key(&call, queue);
    control_send(&call, NULL, NULL);
}

void schedule_run(struct operation *operation)
{
    schedule_reserve_queue(operation);
    operation_run(operation);
}

void schedule_reply(struct request *request, int64_t set)
{
    if (set)
        resp_status(&request->reply, "OK");
    else
        resp_null(&request->reply, request->protocol);
}

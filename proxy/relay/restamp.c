#include "relay/restamp.h"

#include "base/log.h"
#include "relay/handling.h"
#include "relay/hold.h"
#include "relay/pool.h"

enum {
    MOST_TRIES = 30,
    RETRY_US = 100 * MILLISECOND_US,
};

/* Of a transaction that was sent whole, the reply to EXEC. */
static struct slice outcome_of(const struct request *request, struct slice reply)
{
    struct slice skipped;
    for (uint32_t i = 0; i < request->exchange.extra_replies; i++)
        frame_next(&reply, &skipped);
    return reply;
}

static bool may_write_anything(const struct request *request)
{
    return (request->command->flags & COMMAND_SCRIPT) || request->exchange.extra_replies > 0;
}

bool restamp_is_needed(struct request *request, struct slice reply)
{
    /* A SELECT in the transaction failed, so the stamp went to the wrong database. */
    if (request->was_queued && request->db != request->client->pool->db) {
        request->db = request->client->pool->db;
        stamp_release(&request->stamp);
    }
    bool blocks = request->flags & HANDLING_BLOCKS;
    if (stamp_stands(&request->stamp, blocks))
        return false;
    struct slice outcome = outcome_of(request, reply);
    if (frame_is_error(outcome))
        return may_write_anything(request) && slice_contains(outcome, SLICE("script"));
    return !(blocks && frame_is_null(outcome));
}

static void answer(struct request *request)
{
    struct buffer reply = request->reply;
    request->reply = (struct buffer){0};
    request_take_reply(request, buffer_slice(&reply));
    buffer_free(&reply);
}

/* A server in one of these states runs scripts, but lets none of them write. */
static bool refuses_all_writes(const char *error)
{
    return strstr(error, "READONLY") || strstr(error, "MISCONF") || strstr(error, "NOREPLICAS");
}

static void withhold_reply(struct request *request, const char *error)
{
    log_error("a write was applied but could not be stamped: %s", error);
    struct slice replies = buffer_slice(&request->reply);
    request->reply.end -= outcome_of(request, replies).size;
    resp_error(&request->reply, "ERR the write was applied, but lcnproxy could not stamp it (%s)", error);
}

static void on_stamped(struct stamp_ticket *ticket, const char *error);

static void try_again(void *context)
{
    stamp_again(&((struct request *)context)->stamp, on_stamped);
}

static void on_stamped(struct stamp_ticket *ticket, const char *error)
{
    struct request *request = CONTAINER_OF(ticket, struct request, stamp);
    bool is_acknowledgement = !frame_is_error(outcome_of(request, buffer_slice(&request->reply)));
    if (error && is_acknowledgement && !(may_write_anything(request) && refuses_all_writes(error))) {
        if (++request->tries < MOST_TRIES) {
            loop_after(RETRY_US, try_again, request);
            return;
        }
        withhold_reply(request, error);
    }
    answer(request);
}

void restamp_then_answer(struct request *request, struct slice reply)
{
    buffer_append(&request->reply, reply);
    request->tries = 0;
    if (stamp_failed(&request->stamp) && !request->stamped_ahead)
        pool_doubt_rights(request->client->pool);
    if (request->stamp.batch)
        stamp_again(&request->stamp, on_stamped);
    else
        hold_stamp(request, on_stamped);
}

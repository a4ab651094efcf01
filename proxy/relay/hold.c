#include "relay/hold.h"

#include "relay/access.h"
#include "relay/forward.h"
#include "relay/pool.h"

#include <stdlib.h>

enum {
    LONGEST_WORD_TO_CHECK = 4096, /* a longer one is a value, and has no bearing on rights */
};

static void forget_source_stamp(struct stamp_ticket *ticket, const char *error)
{
    (void)error;
    stamp_release(ticket);
    free(ticket);
}

void hold_stamp(struct request *request, stamp_done done)
{
    int destination = key_specs_destination(&request->command->keys, request->args);
    bool elsewhere = destination != SAME_DATABASE && destination != request->db;
    /* MOVE also changes the database that it takes the key from, and takes a number there. */
    if (elsewhere && slice_is(slice_of(request->command->name), "move"))
        stamp_ahead(alloc_zeroed(sizeof(struct stamp_ticket)), request->db, request->slot,
                    forward_written_keys(request), forget_source_stamp);
    stamp_ahead(&request->stamp, elsewhere ? destination : request->db, request->slot,
                forward_written_keys(request), done);
}

void hold_end(struct request *request)
{
    request->state = REQUEST_HELD;
    client_wake(request->client);
}

/* A failed stamp does not stop the write, whose own error is the one that Redis would have given. */
static void on_stamped(struct stamp_ticket *ticket, const char *error)
{
    (void)error;
    hold_end(CONTAINER_OF(ticket, struct request, stamp));
}

static void on_permission(void *context, enum access_verdict verdict, const char *refusal)
{
    (void)refusal;
    if (verdict == ACCESS_DENIED)
        hold_end(context);
    else
        hold_stamp(context, on_stamped);
}

void hold_begin(struct request *request)
{
    request_keep(request);
    request->state = REQUEST_STAMPING;
    request->answered = false;
    request->client->held++;
}

void hold_end_after_stamp(struct request *request)
{
    struct pool *pool = request->client->pool;
    request->stamped_ahead = true;
    if (!request->writes) {
        hold_end(request);
    } else if (pool->trusted) {
        hold_stamp(request, on_stamped);
    } else {
        /* A stamp lets a key be swept, so one must not come of a write that the user may not make. */
        struct words command = {0};
        for (size_t i = 0; i < request->args.count; i++)
            words_add(&command,
                      request->args.at[i].size > LONGEST_WORD_TO_CHECK ? SLICE("") : request->args.at[i]);
        access_ask(pool_user(pool), &command, on_permission, request);
    }
}

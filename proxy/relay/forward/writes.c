#include "relay/forward/forward.h"

#include "base/health.h"
#include "base/own_prefix.h"
#include "relay/pool/dedicated.h"

#include <stdlib.h>

static bool find_keys(struct write *write)
{
    bool writes = write->command && (write->command->flags & COMMAND_WRITES) &&
                  command_accepts(write->command, write->args.count);
    write->keys =
        writes ? key_specs_find(&write->command->keys, write->args, KEYS_WRITTEN) : (struct args){0};
    return write->keys.count > 0;
}

bool writes_next(const struct request *request, struct write *write)
{
    static const struct request_limits none = {
        .bulk_size = SIZE_MAX, .request_size = SIZE_MAX, .arguments = INT32_MAX, .signed_in = true};
    if (write->offset == request->frame.size)
        return false;
    if (!request_is_whole_transaction(request)) {
        *write = (struct write){request->command, request->args, .offset = request->frame.size};
        return find_keys(write);
    }
    struct parsed parsed;
    while (request_framer_next(&(struct request_framer){0}, slice_from(request->frame, write->offset), &none,
                               &parsed) == FRAME_COMPLETE) {
        *write = (struct write){commands_find(parsed.args), parsed.args,
                                .offset = write->offset + parsed.consumed};
        if (find_keys(write))
            return true;
    }
    return false;
}

static bool names_own_key(struct args keys)
{
    for (size_t i = 0; i < keys.count; i++)
        if (own_key_is(keys.at[i]))
            return true;
    return false;
}

bool writes_are_admitted(struct args keys)
{
    return !names_own_key(keys) && !health_problem(HEALTH_STAMPING);
}

bool writes_admit(struct request *request)
{
    struct client *client = request->client;
    struct write write = {0};
    client->has_written = true;
    /* Redis refuses a RESP2 subscriber's write, and would refuse its stamp too. */
    if (!writes_next(request, &write) || (client->dedicated && dedicated_confines_to_pubsub(client)))
        return true;
    request->stamping = STAMPING_INLINE;
    if (writes_are_admitted(write.keys))
        return true;
    if (names_own_key(write.keys))
        request_fail(request,
                     "ERR keys that start with '" OWN_PREFIX "' belong to lcnproxy and cannot be written");
    else
        request_fail(request, "ERR lcnproxy refuses writes while it cannot stamp them: %s",
                     health_problem(HEALTH_STAMPING));
    return false;
}

bool writes_are_uncertain(const struct request *request)
{
    return (request->command->flags & COMMAND_SCRIPT) || request_is_whole_transaction(request);
}

/* Stamping */

int writes_database(const struct request *request)
{
    int db = key_specs_destination(&request->command->keys, request->args);
    return db == SAME_DATABASE ? request->db : db;
}

static void forget_source_stamp(struct stamp_ticket *ticket, const char *error)
{
    (void)error;
    stamp_release(ticket);
    free(ticket);
}

static void stamp_later_writes(struct request *request, struct write *write)
{
    while (writes_next(request, write))
        stamp_also(&request->stamp, request->slot, write->keys);
}

void writes_stamp_ahead(struct request *request, stamp_done done)
{
    struct write write = {0};
    int db = writes_database(request);
    writes_next(request, &write);
    /* MOVE also changes the database that it takes the key from, and takes a number there. */
    bool moves = db != request->db && strcmp(request->command->name, "move") == 0;
    if (moves)
        stamp_ahead(alloc_zeroed(sizeof(struct stamp_ticket)), request->db, request->slot, write.keys,
                    forget_source_stamp);
    (request->flags & HANDLING_WRITES_LATE ? stamp_ahead_of_block : stamp_ahead)(
        &request->stamp, db, request->slot, write.keys, done);
    if (moves)
        stamp_note_source(&request->stamp, request->db);
    stamp_later_writes(request, &write);
}

void writes_stamp_inline(struct connection *connection, struct request *request)
{
    struct write write = {0};
    writes_next(request, &write);
    (request->flags & HANDLING_WRITES_LATE ? stamp_inline_of_block : stamp_inline)(
        &request->stamp, connection, request->db, request->slot, write.keys);
    stamp_later_writes(request, &write);
}

/* A server in one of these states runs scripts, but lets none of them write. */
static bool refuses_all_writes(const char *error)
{
    return strstr(error, "READONLY") || strstr(error, "MISCONF") || strstr(error, "NOREPLICAS");
}

bool writes_may_go_unstamped(const struct request *request, const char *error)
{
    bool has_no_database =
        strstr(error, "DB index is out of range") || strstr(error, "SELECT is not allowed");
    return has_no_database || (writes_are_uncertain(request) && refuses_all_writes(error));
}

#include "relay/commands/server.h"

#include "relay/forward/forward.h"
#include "relay/pool/dedicated.h"
#include "upstream/monitor.h"

static void finish(void *request)
{
    request_finish(request);
}

void server_on_change(struct request *request, struct slice reply)
{
    buffer_append(&request->reply, reply);
    monitor_check_then(finish, request);
}

void server_on_pause(struct request *request, struct slice reply)
{
    struct args args = request->args;
    int64_t duration_ms = 0;
    bool pauses_writes =
        args.count == 4 && slice_is(args.at[3], "write") && slice_to_integer(args.at[2], &duration_ms);
    if (!frame_is_error(reply) && (args.count == 2 || pauses_writes))
        dedicated_note_write_pause(duration_ms);
    request_answer(request, reply);
}

static void answer_only_errors(struct request *request, struct slice reply)
{
    request->silent |= !frame_is_error(reply);
    request_answer(request, reply);
}

/* ACK and GETACK mean something only from a replica. Neither is answered, so a bare REPLCONF stands in. */
bool server_prepare_replconf(struct request *request)
{
    const struct pooled *pooled = dedicated_find(request->client, request->node);
    for (size_t i = 1; i + 1 < request->args.count && !(pooled && pooled->connection->tunnel); i += 2) {
        if (slice_is(request->args.at[i], "ack") || slice_is(request->args.at[i], "getack")) {
            struct words words = WORDS("REPLCONF");
            request_rewrite_as(request, &words);
            request->on_reply = answer_only_errors;
            break;
        }
    }
    return true;
}

void server_start_script_debug(struct request *request)
{
    if (slice_is(request->args.at[2], "yes") || slice_is(request->args.at[2], "sync"))
        request->flags |= HANDLING_TUNNELS;
    forward_request(request);
}

#include "relay/relay.h"

#include "relay/commands/commands.h"
#include "relay/serve/serve.h"

bool relay_start(void)
{
    serve_start();
    return listeners_start(serve_accept);
}

void relay_drain(void)
{
    listeners_stop();
    serve_drain();
}

bool relay_is_drained(void)
{
    return client_first() == NULL;
}

void relay_describe_clients(struct buffer *out)
{
    client_list_describe(out);
}

size_t relay_memory_in_use(void)
{
    return memory_in_use();
}

void relay_observe(void (*started)(struct request *request, const struct command *command, struct args args,
                                   struct slice frame),
                   void (*finished)(struct request *request, int64_t duration_us))
{
    dispatch_observer = started;
    request_observer = finished;
}

struct client_identity relay_identity(const struct request *request)
{
    const struct client *client = request->client;
    return (struct client_identity){session_user(client->session), slice_of(client->name ? client->name : ""),
                                    slice_of(client->peer)};
}

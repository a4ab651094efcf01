#include "relay/client_list.h"

#include "relay/lease.h"

#include <inttypes.h>

static void add_text(struct buffer *out, const char *field, struct slice text)
{
    buffer_printf(out, " %s=", field);
    buffer_append_printable(out, text);
}

static void add_optional(struct buffer *out, const char *field, const char *text, const char *otherwise)
{
    add_text(out, field, slice_of(text ? text : otherwise));
}

static void describe(const struct client *client, struct buffer *out)
{
    buffer_printf(out, "id=%" PRIu64 " addr=%s fd=%d", client->id, client->peer, client->stream.fd);
    add_optional(out, "name", client->name, "");
    buffer_printf(out, " age=%" PRId64 " idle=%" PRId64 " db=%d qbuf=%zu omem=%zu pending=%zu",
                  (loop_now_us() - client->connected_us) / SECOND_US,
                  (loop_now_us() - client->active_us) / SECOND_US, client->pool->db,
                  buffer_size(&client->stream.in), stream_unsent(&client->stream) + client->reply_bytes,
                  client->queued);
    add_optional(out, "cmd", client->last_command ? client->last_command->name : NULL, "NULL");
    add_text(out, "user", pool_user(client->pool));
    buffer_printf(out, " resp=%d", client->pool->protocol);
    add_optional(out, "lib-name", client->library_name, "");
    add_optional(out, "lib-ver", client->library_version, "");
    add_optional(out, "private", client->leases ? client->lease_reason : "no", "sharing-off");
    buffer_append(out, SLICE("\n"));
}

void client_list_describe(struct buffer *out)
{
    for (const struct client *client = client_first(); client; client = client->next)
        describe(client, out);
}

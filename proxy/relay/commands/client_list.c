#include "relay/commands/client_list.h"

#include "base/identity.h"
#include "net/peer.h"
#include "relay/commands/client_filter.h"
#include "relay/commands/disguise.h"
#include "relay/pool/dedicated.h"

#include <inttypes.h>
#include <stdlib.h>

/* One of the proxy's connections, under the address by which Redis knows it. */
struct known_connection {
    char address[64];
    const struct client *holder;
};

struct known_connections {
    struct known_connection *at;
    size_t count;
};

static void add_text(struct buffer *out, const char *field, struct slice text)
{
    buffer_printf(out, " %s=", field);
    buffer_append_printable(out, text);
}

static void add_optional(struct buffer *out, const char *field, const char *text, const char *otherwise)
{
    add_text(out, field, slice_of(text ? text : otherwise));
}

static void add_addresses(const struct client *client, struct buffer *out)
{
    char own[ADDRESS_TEXT_SIZE];
    buffer_printf(out, " addr=%s laddr=%s", client->peer, client_local_address(client, own));
}

static void describe(const struct client *client, struct buffer *out)
{
    static const struct subscriptions none;
    const struct subscriptions *to = client->dedicated ? &client->dedicated->subscriptions : &none;
    size_t input = buffer_size(&client->stream.in),
           output = stream_unsent(&client->stream) + client->reply_bytes;
    buffer_printf(out, "id=%" PRIu64, client->id);
    add_addresses(client, out);
    buffer_printf(out, " fd=%d", client->stream.fd);
    add_optional(out, "name", client->name, "");
    buffer_printf(out,
                  " age=%" PRId64 " idle=%" PRId64 " flags=%s db=%d sub=%" PRId64 " psub=%" PRId64
                  " ssub=%" PRId64,
                  (loop_now_us() - client->connected_us) / SECOND_US,
                  (loop_now_us() - client->active_us) / SECOND_US, client_filter_flags(client).text,
                  client->session->db, to->channels, to->patterns, to->shard_channels);
    buffer_printf(out,
                  " multi=%d qbuf=%zu qbuf-free=%zu argv-mem=%zu multi-mem=0 obl=0 oll=%zu omem=%zu "
                  "tot-mem=%zu events=r",
                  client_is_in_transaction(client) ? (int)client->transaction.length : -1, input,
                  client->stream.in.capacity - input, client->queued_bytes, client->queued, output,
                  sizeof *client + input + client->queued_bytes + output);
    add_optional(out, "cmd", client->last_command ? client->last_command->name : NULL, "NULL");
    add_text(out, "user", session_user(client->session));
    buffer_printf(out, " redir=-1 resp=%d", client->session->protocol);
    add_optional(out, "lib-name", client->library_name, "");
    add_optional(out, "lib-ver", client->library_version, "");
}

void client_list_describe(struct buffer *out)
{
    for (const struct client *client = client_first(); client; client = client->next) {
        describe(client, out);
        add_optional(out, "private", client->dedicated ? client->dedicated_for : "no", "sharing-off");
        buffer_append(out, SLICE("\n"));
    }
}

static int compare_connections(const void *a, const void *b)
{
    return strcmp(((const struct known_connection *)a)->address,
                  ((const struct known_connection *)b)->address);
}

static struct known_connections know_connections(const struct node *node)
{
    size_t most = 0;
    for (const struct connection *connection = node->connections; connection; connection = connection->next)
        most++;
    struct known_connections known = {alloc_zeroed(most * sizeof *known.at), 0};
    for (const struct connection *connection = node->connections; connection && !node->address.is_unix;
         connection = connection->next) {
        char text[ADDRESS_TEXT_SIZE];
        struct known_connection *one = &known.at[known.count];
        if (!connection->stream.open ||
            strlen(peer_sees_name(connection->stream.fd, text)) >= sizeof one->address)
            continue;
        memcpy(one->address, text, strlen(text));
        one->holder = connection->is_dedicated ? ((const struct pooled *)connection->owner)->holder : NULL;
        known.count++;
    }
    qsort(known.at, known.count, sizeof *known.at, compare_connections);
    return known;
}

/* A connection that is lent only briefly does not bear its holder's name. */
static void add_rest_of_line(const struct client *holder, struct slice fields, struct buffer *out)
{
    for (struct slice field; slice_split(&fields, ' ', &field);) {
        if (slice_is(field, "name=") || slice_starts_with(field, SLICE("name=" IDENTITY_NAME_PREFIX)))
            add_optional(out, "name", holder->name, "");
        else
            buffer_printf(out, " %.*s", (int)field.size, field.data);
    }
}

/* The lines of other proxies, replicas and direct clients have real nodes' addresses. */
static bool hides_others(const struct request *request)
{
    return disguise_hides_addresses(request->client) && slice_is(request->args.at[1], "list") &&
           !request->node->address.is_unix;
}

/* A line starts: id=7 addr=127.0.0.1:51234 laddr=127.0.0.1:6379 */
static void edit_line(const struct request *request, struct slice line, struct known_connections known,
                      struct buffer *out)
{
    struct slice rest = line, id, address, local_address;
    struct known_connection wanted = {0};
    const struct known_connection *connection = NULL;
    if (slice_split(&rest, ' ', &id) && slice_split(&rest, ' ', &address) &&
        slice_split(&rest, ' ', &local_address) && slice_take_prefix(&address, "addr=") &&
        address.size < sizeof wanted.address) {
        memcpy(wanted.address, address.data, address.size);
        connection = bsearch(&wanted, known.at, known.count, sizeof wanted, compare_connections);
    }
    if (connection ? !connection->holder || client_filter_is_extended(request->args) : hides_others(request))
        return;
    buffer_append(out, connection ? id : line);
    if (connection) {
        add_addresses(connection->holder, out);
        add_rest_of_line(connection->holder, rest, out);
    }
    buffer_append(out, SLICE("\n"));
}

static void add_unlisted_clients(const struct request *request, struct buffer *out)
{
    for (const struct client *client = client_first(); client; client = client->next) {
        if (client_filter_picks(request, client, dedicated_find(client, request->node) != NULL)) {
            describe(client, out);
            buffer_append(out, SLICE("\n"));
        }
    }
}

void client_list_on_reply(struct request *request, struct slice reply)
{
    if (frame_is_error(reply)) {
        request_answer(request, reply);
        return;
    }
    struct known_connections known = know_connections(request->node);
    struct buffer text = {0};
    for (struct slice rest = frame_text(reply), line; slice_split(&rest, '\n', &line);)
        edit_line(request, line, known, &text);
    if (slice_is(request->args.at[1], "list"))
        add_unlisted_clients(request, &text);
    resp_text(&request->reply, reply.data[0] == '=' ? 3 : 2, buffer_slice(&text));
    buffer_free(&text);
    free(known.at);
    request_finish(request);
}

#include "relay/commands/commands.h"

#include "base/identity.h"
#include "net/socket.h"
#include "relay/commands/disguise.h"
#include "relay/pool/dedicated.h"
#include "upstream/topology.h"

#include <inttypes.h>
#include <stdlib.h>

/* Filters */

struct filter {
    struct slice name; /* without NOT- */
    bool is_negated;
    struct args values; /* several only for ID */
};

/* Takes the filter at word `at` of CLIENT LIST or CLIENT KILL. */
static bool next_filter(struct args args, size_t *at, struct filter *filter)
{
    int64_t id;
    if (*at + 1 >= args.count)
        return false;
    *filter = (struct filter){.name = args.at[*at], .values = {args.at + *at + 1, 1}};
    filter->is_negated = slice_take_prefix(&filter->name, "not-");
    for (*at += 2; slice_is(filter->name, "id") && *at < args.count && slice_to_integer(args.at[*at], &id);
         ++*at)
        filter->values.count++;
    return true;
}

static bool has_filter(struct args args, const char *name)
{
    struct filter filter;
    for (size_t at = 2; next_filter(args, &at, &filter);)
        if (slice_is(filter.name, name))
            return true;
    return false;
}

bool client_filter_names_ids(struct args args)
{
    return has_filter(args, "id");
}

/* Whether there is one of the filters that came with Valkey 9. They ask about things in which a connection
 * differs from its clients, so only the proxy may apply them to its own. */
static bool client_filter_is_extended(struct args args)
{
    static const char *const names[] = {"name", "idle", "flags", "lib-name", "lib-ver", "db", "capa", "ip"};
    struct filter filter;
    for (size_t at = 2; next_filter(args, &at, &filter);)
        for (size_t i = 0; i < COUNT_OF(names); i++)
            if (filter.is_negated || slice_is(filter.name, names[i]))
                return true;
    return false;
}

/* Judging a client */

/* The connection on which the client's oldest command blocks, or NULL. */
static const struct pooled *blocked_on(const struct client *client)
{
    const struct request *request = client->queue;
    return request && request->state == REQUEST_SENT && (request->flags & HANDLING_BLOCKS) ? request->pooled
                                                                                           : NULL;
}

struct client_flags {
    char text[4];
};

/* The letters of CLIENT LIST's `flags` that the proxy can tell. */
static struct client_flags client_filter_flags(const struct client *client)
{
    const struct pooled *listener = dedicated_listener(client);
    struct client_flags flags = {"N"};
    char *next = flags.text;
    if (listener)
        *next++ = listener->monitoring ? 'O' : 'P';
    if (client_is_in_transaction(client))
        *next++ = 'x';
    if (blocked_on(client))
        *next = 'b';
    return flags;
}

static bool has_flags(const struct client *client, struct slice wanted)
{
    struct client_flags flags = client_filter_flags(client);
    for (size_t i = 0; i < wanted.size; i++)
        if (!memchr(flags.text, wanted.data[i], strlen(flags.text)))
            return false;
    return true;
}

static bool is_number(struct slice word, int64_t number)
{
    int64_t value;
    return slice_to_integer(word, &value) && value == number;
}

static bool is_as_long_ago(struct slice seconds, int64_t then_us)
{
    int64_t least;
    return slice_to_integer(seconds, &least) && (loop_now_us() - then_us) / SECOND_US >= least;
}

static bool is_text(struct slice word, const char *text)
{
    return text && slice_equal(word, slice_of(text));
}

static bool has_host(const struct client *client, struct slice host)
{
    struct address peer;
    return !address_parse(slice_of(client->peer), &peer) && is_text(host, peer.host);
}

/* Redis has found the filter valid. One that is not known here matches nobody. */
static bool matches(const struct filter *filter, const struct client *client)
{
    struct slice name = filter->name, value = filter->values.at[0];
    char own[ADDRESS_TEXT_SIZE];
    for (size_t i = 0; slice_is(name, "id") && i < filter->values.count; i++)
        if (is_number(filter->values.at[i], (int64_t)client->id))
            return true;
    if (slice_is(name, "type"))
        return slice_is(value, has_flags(client, SLICE("P")) ? "pubsub" : "normal");
    if (slice_is(name, "flags"))
        return has_flags(client, value);
    if (slice_is(name, "addr"))
        return slice_is(value, client->peer);
    if (slice_is(name, "laddr"))
        return slice_is(value, client_local_address(client, own));
    if (slice_is(name, "ip"))
        return has_host(client, value);
    if (slice_is(name, "user"))
        return slice_equal(value, session_user(client->session));
    if (slice_is(name, "db"))
        return is_number(value, client->session->db);
    if (slice_is(name, "name"))
        return is_text(value, client->name);
    if (slice_is(name, "lib-name"))
        return is_text(value, client->library_name);
    if (slice_is(name, "lib-ver"))
        return is_text(value, client->library_version);
    if (slice_is(name, "maxage"))
        return is_as_long_ago(value, client->connected_us);
    return slice_is(name, "idle") && is_as_long_ago(value, client->active_us);
}

static bool passes_all(const struct request *request, const struct client *client)
{
    bool skips_asker = slice_is(request->args.at[1], "kill");
    struct filter filter;
    for (size_t at = 2; next_filter(request->args, &at, &filter);) {
        if (slice_is(filter.name, "skipme"))
            skips_asker = slice_is(filter.values.at[0], "yes");
        else if (matches(&filter, client) == filter.is_negated)
            return false;
    }
    return !skips_asker || client != request->client;
}

/* Whether the filters pick a client that Redis has not dealt with. It has if it sees a dedicated connection
 * of the client's, and the filters hold for that as they do for the client. */
static bool client_filter_picks(const struct request *request, const struct client *client,
                                bool is_seen_by_redis)
{
    struct args args = request->args;
    if (is_seen_by_redis && !has_filter(args, "id") && !has_filter(args, "addr") &&
        !has_filter(args, "laddr") && !client_filter_is_extended(args))
        return false;
    return passes_all(request, client);
}

/* CLIENT KILL */

bool client_filter_prepare_kill(struct request *request)
{
    if (!client_filter_is_extended(request->args))
        return true;
    struct words words = {0};
    for (size_t i = 0; i < request->args.count; i++)
        words_add(&words, request->args.at[i]);
    for (const struct connection *each = request->node->connections; each; each = each->next) {
        if (!each->server_id)
            continue;
        words_add_text(&words, "NOT-ID");
        words_add_integer(&words, each->server_id);
    }
    request_rewrite_as(request, &words);
    return true;
}

void client_filter_on_kill(struct request *request, struct slice reply)
{
    bool was_allowed = !frame_is_error(reply) || slice_equal(reply, SLICE("-ERR No such client\r\n"));
    bool is_by_address = request->args.count == 3;
    int64_t killed = 0;
    for (struct client *client = client_first(), *next; client && was_allowed; client = next) {
        next = client->next;
        if (is_by_address ? !slice_is(request->args.at[2], client->peer)
                          : !client_filter_picks(request, client, client->dedicated != NULL))
            continue;
        killed++;
        if (client == request->client)
            client_wind_down(client, CLIENT_CLOSING);
        else
            client_close(client, "by CLIENT KILL");
    }
    if (killed == 0)
        buffer_append(&request->reply, reply);
    else if (is_by_address)
        resp_status(&request->reply, "OK");
    else
        resp_integer(&request->reply, frame_integer(reply) + killed);
    request_finish(request);
}

/* Ids */

/* In a Cluster, CLIENT ID gives the id at the client's home node. Two nodes give out the same ids. */
struct client *client_filter_find(struct slice id, const struct node *node)
{
    struct client *found = NULL;
    for (struct client *client = client_first(); client; client = client->next) {
        const struct pooled *pooled =
            dedicated_find(client, client->routing.home ? client->routing.home : node);
        if (is_number(id, (int64_t)client->id))
            return client;
        if (pooled && is_number(id, pooled->connection->server_id) &&
            (!found || pooled->connection->node == node))
            found = client;
    }
    return found;
}

static void replace_id(struct request *request, size_t word, const struct pooled *pooled)
{
    if (!pooled || !pooled->connection->server_id)
        return;
    struct words words = {0};
    for (size_t i = 0; i < request->args.count; i++) {
        if (i == word)
            words_add_integer(&words, pooled->connection->server_id);
        else
            words_add(&words, request->args.at[i]);
    }
    request_rewrite_as(request, &words);
}

size_t client_filter_redirect_word(struct args args)
{
    for (size_t i = 3; i + 1 < args.count; i += slice_is(args.at[i], "prefix") ? 2 : 1)
        if (slice_is(args.at[i], "redirect"))
            return i + 1;
    return 0;
}

bool client_filter_prepare_tracking(struct request *request)
{
    size_t word = client_filter_redirect_word(request->args);
    const struct client *client =
        word ? client_filter_find(request->args.at[word], topology_node(NO_SLOT)) : NULL;
    if (client)
        replace_id(request, word, dedicated_find(client, request->node));
    return true;
}

bool client_filter_prepare_unblock(struct request *request)
{
    const struct client *client = client_filter_find(request->args.at[2], request->node);
    const struct pooled *blocked = client ? blocked_on(client) : NULL;
    if (blocked && !client_is_in_transaction(request->client))
        request->node = blocked->connection->node;
    replace_id(request, 2, client ? dedicated_find(client, request->node) : NULL);
    return true;
}

/* CLIENT LIST */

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

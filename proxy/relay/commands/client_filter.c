#include "relay/commands/client_filter.h"

#include "relay/pool/dedicated.h"
#include "upstream/topology.h"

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

bool client_filter_is_extended(struct args args)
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

struct client_flags client_filter_flags(const struct client *client)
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

bool client_filter_picks(const struct request *request, const struct client *client, bool is_seen_by_redis)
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

/* In front of Sentinel the proxy answers as a sentinel whose master is the proxy itself, without replicas.
 * That never changes, so there is no event to publish.
 *
 * Sentinels often need no password where Redis does. So SENTINEL is answered before sign-in too, and so is
 * what libraries send around it. Those answers are made up here, and say nothing about Redis. */
#include "relay/commands/disguise.h"

#include "relay/pool/dedicated.h"
#include "resp/reply_framer.h"
#include "settings/settings.h"

#include <openssl/crypto.h>
#include <stdio.h>

enum {
    MOST_EVENT_BYTES = 4096, /* of the names that one client listens to */
};

/* SENTINEL */

static void write_master(struct request *request)
{
    struct address address = disguise_address(request->client);
    char port[8], others[24];
    (void)snprintf(port, sizeof port, "%d", address.port);
    /* Libraries can be set to distrust a sentinel that knows too few others. */
    (void)snprintf(others, sizeof others, "%zu", settings->upstream.addresses.count - 1);
    const char *const fields[][2] = {
        {"name", settings->upstream.master_name},
        {"ip", address.host},
        {"port", port},
        {"runid", disguise_node_id(&address)},
        {"flags", "master"},
        {"link-pending-commands", "0"},
        {"link-refcount", "1"},
        {"last-ping-sent", "0"},
        {"last-ok-ping-reply", "0"},
        {"last-ping-reply", "0"},
        {"down-after-milliseconds", "30000"},
        {"info-refresh", "0"},
        {"role-reported", "master"},
        {"role-reported-time", "0"},
        {"config-epoch", "0"},
        {"num-slaves", "0"},
        {"num-other-sentinels", others},
        {"quorum", "1"},
        {"failover-timeout", "180000"},
        {"parallel-syncs", "1"},
    };
    resp_map(&request->reply, request->protocol, COUNT_OF(fields));
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        resp_bulk_text(&request->reply, fields[i][0]);
        resp_bulk_text(&request->reply, fields[i][1]);
    }
}

static void write_masters(struct request *request)
{
    resp_array(&request->reply, 1);
    write_master(request);
}

static void write_address(struct request *request)
{
    struct address address = disguise_address(request->client);
    char port[8];
    (void)snprintf(port, sizeof port, "%d", address.port);
    resp_array(&request->reply, 2);
    resp_bulk_text(&request->reply, address.host);
    resp_bulk_text(&request->reply, port);
}

static void write_none(struct request *request)
{
    resp_array(&request->reply, 0);
}

static void write_id(struct request *request)
{
    struct address address = disguise_address(request->client);
    resp_bulk_text(&request->reply, disguise_node_id(&address));
}

static void write_help(struct request *request);

static const struct subcommand {
    const char *name;
    bool takes_name;
    void (*write)(struct request *request);
} subcommands[] = {
    {"GET-MASTER-ADDR-BY-NAME", true, write_address},
    {"GET-PRIMARY-ADDR-BY-NAME", true, write_address},
    {"MASTER", true, write_master},
    {"PRIMARY", true, write_master},
    {"MASTERS", false, write_masters},
    {"PRIMARIES", false, write_masters},
    {"REPLICAS", true, write_none},
    {"SLAVES", true, write_none},
    {"SENTINELS", true, write_none},
    {"MYID", false, write_id},
    {"HELP", false, write_help},
};

static void write_help(struct request *request)
{
    resp_array(&request->reply, COUNT_OF(subcommands) + 1);
    resp_status(&request->reply, "SENTINEL <subcommand> [<arg> ...]. lcnproxy has these subcommands:");
    ARRAY_FOREACH (const struct subcommand, each, subcommands, COUNT_OF(subcommands))
        buffer_printf(&request->reply, "+%s%s\r\n", each->name, each->takes_name ? " <master-name>" : "");
}

static void answer_sentinel(struct request *request)
{
    struct args args = request->args;
    struct buffer *out = &request->reply;
    const struct subcommand *subcommand = NULL;
    for (size_t i = 0; i < COUNT_OF(subcommands) && args.count > 1; i++)
        subcommand = slice_is(args.at[1], subcommands[i].name) ? &subcommands[i] : subcommand;
    disguise_note_sentinel_client();

    if (args.count > 1 && !subcommand)
        resp_error(out,
                   "ERR lcnproxy only presents itself as a sentinel, and does not offer '%.*s'. Send it "
                   "to a real one",
                   SLICE_SHOWN(args.at[1]));
    else if (!subcommand || args.count != (subcommand->takes_name ? 3 : 2))
        resp_error(out, "ERR wrong number of arguments for 'sentinel' command");
    else if (client_is_in_transaction(request->client))
        resp_error(out, "ERR Command not allowed inside a transaction");
    else if (disguise_address(request->client).port == 0)
        resp_error(out, "ERR a Unix socket has no address that a sentinel could give: ask over TCP");
    else if (!subcommand->takes_name || slice_equal(args.at[2], slice_of(settings->upstream.master_name)))
        subcommand->write(request);
    else if (subcommand->write == write_address)
        buffer_append(out, request->protocol == 3 ? SLICE("_\r\n") : SLICE("*-1\r\n"));
    else
        resp_error(out, "ERR No such master with that name");
}

/* Events, before sign-in. A client's subscriptions are a run of bulks, each a kind's letter and a name. */

static bool names_events(struct args args)
{
    for (size_t i = 1; i < args.count; i++) {
        struct slice name = args.at[i];
        if (!slice_is(name, "*") && !slice_is(name, "switch-master") &&
            !(name.size > 0 && memchr("+-[", name.data[0], 3)))
            return false;
    }
    return true;
}

static bool is_entry_for(struct slice entry, char kind, struct slice name)
{
    struct slice text = frame_text(entry);
    return text.data[0] == kind && slice_equal(slice_from(text, 1), name);
}

/* Drops the subscription, or makes it. Returns how many the client then has. */
static int64_t change_subscription(struct client *client, char kind, struct slice name, bool subscribes)
{
    struct buffer kept = {0};
    int64_t count = 0;
    for (struct slice rest = buffer_slice(&client->sentinel_events), entry; frame_next(&rest, &entry);) {
        if (!is_entry_for(entry, kind, name)) {
            buffer_append(&kept, entry);
            count++;
        }
    }
    if (subscribes) {
        buffer_printf(&kept, "$%zu\r\n%c", name.size + 1, kind);
        buffer_append(&kept, name);
        buffer_append(&kept, SLICE("\r\n"));
    }
    buffer_free(&client->sentinel_events);
    client->sentinel_events = kept;
    return count + subscribes;
}

static void confirm(struct request *request, const char *command, struct slice name)
{
    struct buffer *out = &request->reply;
    bool subscribes = !strstr(command, "unsub");
    int64_t count = change_subscription(request->client, command[0] == 'p' ? 'p' : 'c', name, subscribes);
    resp_header(out, request->protocol == 3 ? '>' : '*', 3);
    resp_bulk_text(out, command);
    if (name.data)
        resp_bulk(out, name);
    else
        resp_null(out, request->protocol);
    resp_integer(out, count);
}

static void leave_all(struct request *request, const char *command)
{
    struct buffer all = {0};
    buffer_append(&all, buffer_slice(&request->client->sentinel_events));
    for (struct slice rest = buffer_slice(&all), entry; frame_next(&rest, &entry);)
        if ((frame_text(entry).data[0] == 'p') == (command[0] == 'p'))
            confirm(request, command, slice_from(frame_text(entry), 1));
    if (buffer_size(&request->reply) == 0)
        confirm(request, command, (struct slice){0});
    buffer_free(&all);
}

/* The command's name in lower case, or NULL if it is not about subscriptions. */
static const char *subscription_command(struct args args)
{
    static const char *const names[] = {"subscribe", "psubscribe", "unsubscribe", "punsubscribe"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (slice_is(args.at[0], names[i]) && (args.count > 1 || strstr(names[i], "unsub")))
            return names[i];
    return NULL;
}

static void answer_subscription(struct request *request, const char *command)
{
    if (buffer_size(&request->client->sentinel_events) + request->frame.size > MOST_EVENT_BYTES) {
        resp_error(&request->reply, "NOAUTH Authentication required.");
        return;
    }
    if (request->args.count == 1)
        leave_all(request, command);
    for (size_t i = 1; i < request->args.count; i++)
        confirm(request, command, request->args.at[i]);
}

/* The rest of a library's greeting */

static void answer_ping(struct request *request)
{
    bool is_subscribed = request->protocol == 2 && buffer_size(&request->client->sentinel_events) > 0;
    if (is_subscribed)
        buffer_append(&request->reply, SLICE("*2\r\n$4\r\npong\r\n"));
    if (is_subscribed || request->args.count == 2)
        resp_bulk(&request->reply, request->args.count == 2 ? request->args.at[1] : SLICE(""));
    else
        resp_status(&request->reply, "PONG");
}

static bool is_client_command(struct args args, const char *subcommand)
{
    return args.count > 2 && slice_is(args.at[0], "client") && slice_is(args.at[1], subcommand);
}

/* StackExchange.Redis asks every server for SENTINEL MASTERS, then for INFO and CLUSTER NODES, and takes it
 * for the last kind that it seems to be. Only where it wants a sentinel does it ask that first of all. */
static void note_what_is_expected(struct client *client, struct args args)
{
    const struct command *last = client->last_command;
    if (client->expects != EXPECTS_NOTHING_YET || args.count != 2 || !slice_is(args.at[1], "masters"))
        return;
    bool is_first = !last || (last->flags & COMMAND_NO_AUTH);
    client->expects = is_first && settings->upstream.master_name ? EXPECTS_SENTINEL : EXPECTS_ANY_KIND;
}

bool as_sentinel_takes(struct client *client, struct args args)
{
    bool is_sentinel = slice_is(args.at[0], "sentinel");
    if (is_sentinel)
        note_what_is_expected(client, args);
    if (!settings->upstream.master_name || dedicated_confines_to_pubsub(client))
        return false;
    if (is_sentinel || client->auth == AUTH_SIGNED_IN)
        return is_sentinel;
    /* While Redis is away a new client may be here for data, and must not be told that all is well. */
    if (is_client_command(args, "setinfo") || client->auth == AUTH_UNCHECKED)
        return is_client_command(args, "setinfo");
    return is_client_command(args, "setname") || is_client_command(args, "maint_notifications") ||
           (slice_is(args.at[0], "ping") && args.count <= 2) ||
           (subscription_command(args) && names_events(args));
}

void as_sentinel_answer(struct request *request)
{
    struct args args = request->args;
    if (slice_is(args.at[0], "sentinel"))
        answer_sentinel(request);
    else if (slice_is(args.at[0], "ping"))
        answer_ping(request);
    else if (subscription_command(args))
        answer_subscription(request, subscription_command(args));
    else if (is_client_command(args, "maint_notifications"))
        resp_error(&request->reply, "ERR unknown subcommand 'MAINT_NOTIFICATIONS'. Try CLIENT HELP.");
    else
        resp_status(&request->reply, "OK");
    request_finish(request);
}

bool as_sentinel_accepts(struct credentials credentials, struct slice refusal)
{
    if (!settings->upstream.master_name)
        return false;
    if (!credentials.user.data)
        return slice_starts_with(refusal, SLICE("-NOAUTH"));
    const char *user = settings->sentinel_user ? settings->sentinel_user : "default";
    const char *password = settings->sentinel_password;
    return password && slice_equal(credentials.user, slice_of(user)) &&
           credentials.password.size == strlen(password) &&
           CRYPTO_memcmp(credentials.password.data, password, strlen(password)) == 0;
}

/* The version is the oldest that the proxy works with, and not Redis's. */
void as_sentinel_write_hello(const struct client *client, struct buffer *out)
{
    static const char *const texts[] = {"server", "redis", "version", "7.0.0", "mode", "sentinel"};
    resp_map(out, client->session->protocol, COUNT_OF(texts) / 2 + 3);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        resp_bulk_text(out, texts[i]);
    resp_bulk_text(out, "proto");
    resp_integer(out, client->session->protocol);
    resp_bulk_text(out, "id");
    resp_integer(out, (int64_t)client->id);
    resp_bulk_text(out, "modules");
    resp_array(out, 0);
}

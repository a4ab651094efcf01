/* The CLUSTER command, and the three with which a client steers a Cluster's node. Where the proxy offers a
 * Cluster it describes one of a single master, itself, which has every slot. Otherwise these commands are
 * refused as a standalone server refuses them. */
#include "relay/commands/commands.h"
#include "relay/commands/disguise.h"
#include "upstream/control.h"

#include <limits.h>

#define DISABLED "ERR This instance has cluster support disabled"
#define NOT_IN_TRANSACTION "ERR Command not allowed inside a transaction"

static const char *node_id(const struct request *request)
{
    struct address address = disguise_address(request->client);
    return disguise_node_id(&address);
}

static void write_id(struct request *request)
{
    resp_bulk_text(&request->reply, node_id(request));
}

static void write_slots(struct request *request)
{
    struct address address = disguise_address(request->client);
    struct buffer *out = &request->reply;
    resp_array(out, 1);
    resp_array(out, 3);
    resp_integer(out, 0);
    resp_integer(out, SLOT_COUNT - 1);
    resp_array(out, 4);
    resp_bulk_text(out, address.host);
    resp_integer(out, address.port);
    write_id(request);
    resp_map(out, request->protocol, 0);
}

static void write_shards(struct request *request)
{
    struct address address = disguise_address(request->client);
    const char *const texts[] = {"id",         node_id(request), "ip",     address.host, "endpoint",
                                 address.host, "role",           "master", "health",     "online"};
    struct buffer *out = &request->reply;
    resp_array(out, 1);
    resp_map(out, request->protocol, 2);
    resp_bulk_text(out, "slots");
    resp_array(out, 2);
    resp_integer(out, 0);
    resp_integer(out, SLOT_COUNT - 1);
    resp_bulk_text(out, "nodes");
    resp_array(out, 1);
    resp_map(out, request->protocol, COUNT_OF(texts) / 2 + 2);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        resp_bulk_text(out, texts[i]);
    resp_bulk_text(out, request->client->stream.tls ? "tls-port" : "port");
    resp_integer(out, address.port);
    resp_bulk_text(out, "replication-offset");
    resp_integer(out, 0);
}

static void write_nodes(struct request *request)
{
    struct address address = disguise_address(request->client);
    struct buffer text = {0};
    buffer_printf(&text, "%s %s:%d@0 myself,master - 0 0 1 connected 0-%d\n", node_id(request), address.host,
                  address.port, SLOT_COUNT - 1);
    resp_text(&request->reply, request->protocol, buffer_slice(&text));
    buffer_free(&text);
}

static void write_info(struct request *request)
{
    resp_text(&request->reply, request->protocol,
              SLICE("cluster_state:ok\r\ncluster_slots_assigned:16384\r\ncluster_slots_ok:16384\r\n"
                    "cluster_slots_pfail:0\r\ncluster_slots_fail:0\r\ncluster_known_nodes:1\r\n"
                    "cluster_size:1\r\ncluster_current_epoch:1\r\ncluster_my_epoch:1\r\n"
                    "cluster_stats_messages_sent:0\r\ncluster_stats_messages_received:0\r\n"));
}

static void write_keyslot(struct request *request)
{
    resp_integer(&request->reply, slot_of_key(request->args.at[2]));
}

static void write_links(struct request *request)
{
    resp_array(&request->reply, 0);
}

static void write_replicas(struct request *request)
{
    if (slice_is(request->args.at[2], node_id(request)))
        resp_array(&request->reply, 0);
    else
        resp_error(&request->reply, "ERR Unknown node %.*s", SLICE_SHOWN(request->args.at[2]));
}

static void write_help(struct request *request);

static const struct subcommand {
    const char *name, *arguments;
    void (*write)(struct request *request); /* NULL if the slot's real master answers */
} subcommands[] = {
    {"INFO", "", write_info},
    {"SLOTS", "", write_slots},
    {"SHARDS", "", write_shards},
    {"NODES", "", write_nodes},
    {"MYID", "", write_id},
    {"MYSHARDID", "", write_id},
    {"LINKS", "", write_links},
    {"REPLICAS", " <node-id>", write_replicas},
    {"SLAVES", " <node-id>", write_replicas},
    {"KEYSLOT", " <key>", write_keyslot},
    {"COUNTKEYSINSLOT", " <slot>", NULL},
    {"GETKEYSINSLOT", " <slot> <count>", NULL},
    {"HELP", "", write_help},
};

static void write_help(struct request *request)
{
    resp_array(&request->reply, COUNT_OF(subcommands) + 1);
    resp_status(&request->reply, "CLUSTER <subcommand> [<arg> ...]. lcnproxy has these subcommands:");
    for (size_t i = 0; i < COUNT_OF(subcommands); i++)
        buffer_printf(&request->reply, "+%s%s\r\n", subcommands[i].name, subcommands[i].arguments);
}

static const struct subcommand *subcommand_of(const struct request *request)
{
    for (size_t i = 0; i < COUNT_OF(subcommands) && request->args.count > 1; i++)
        if (slice_is(request->args.at[1], subcommands[i].name))
            return &subcommands[i];
    return NULL;
}

/* Keys in a slot */

static int slot_asked(const struct request *request)
{
    int64_t slot;
    return slice_to_integer(request->args.at[2], &slot) && slot_is_valid(slot) ? (int)slot : NO_SLOT;
}

/* How many keys GETKEYSINSLOT asks for. Negative if it is another command, or Redis will refuse the number.
 */
static int64_t keys_asked(const struct request *request)
{
    int64_t count;
    return request->args.count == 4 && slice_to_integer(request->args.at[3], &count) ? count : -1;
}

/* The proxy's keys may be among those that Redis lists, so it is asked for that many more. */
static void aim_at_slot(struct request *request)
{
    int64_t count = keys_asked(request);
    if (count >= 0 && count < INT_MAX) {
        struct words words = {0};
        for (size_t i = 0; i < 3; i++)
            words_add(&words, request->args.at[i]);
        words_add_integer(&words, count + OWN_KEY_COUNT);
        request_rewrite_as(request, &words);
    }
    request->node = topology_node(slot_asked(request));
}

static void answer_with_keys(struct request *request, struct slice reply)
{
    struct buffer visible = {0};
    struct slice keys, key;
    size_t count;
    hide_among_keys(reply, &visible);
    frame_open(buffer_slice(&visible), &keys, &count);
    count = count < (size_t)keys_asked(request) ? count : (size_t)keys_asked(request);
    resp_array(&request->reply, count);
    while (count-- > 0 && frame_next(&keys, &key))
        buffer_append(&request->reply, key);
    buffer_free(&visible);
    request_finish(request);
}

static void on_own_keys_counted(void *context, const redisReply *reply)
{
    struct request *request = context;
    int64_t visible = frame_integer(buffer_slice(&request->reply)) - value_integer(reply);
    buffer_free(&request->reply);
    resp_integer(&request->reply, visible > 0 ? visible : 0);
    request_finish(request);
}

static void answer_with_count(struct request *request, struct slice reply)
{
    struct control_call call = {
        .db = request->db, .slot = slot_asked(request), .probe = true, .words = WORDS("EXISTS")};
    for (int kind = 0; kind < OWN_KEY_COUNT; kind++)
        words_add_text(&call.words, own_key((enum own_key)kind, call.slot).text);
    buffer_append(&request->reply, reply);
    control_send(&call, on_own_keys_counted, request);
}

/* The commands */

/* Fails the request if its command must not reach a real node, or its reply a client. */
static bool refuses(struct request *request, const struct subcommand *subcommand)
{
    if (!disguise_offers_cluster(request->client)) {
        if (!topology_is_cluster() || (subcommand && slice_is(request->args.at[1], "keyslot")))
            return false;
        request_fail(request, DISABLED);
    } else if (!subcommand) {
        request_fail(request, "ERR lcnproxy only presents itself as a Cluster, and does not offer '%s'",
                     request->command->name);
    } else if (!subcommand->write && !topology_is_cluster()) {
        request_fail(request, "ERR the server behind lcnproxy is no Cluster, and does not keep keys by slot");
    } else if (!subcommand->write && client_is_in_transaction(request->client)) {
        request_fail(request, NOT_IN_TRANSACTION);
    } else {
        return false;
    }
    return true;
}

bool as_cluster_prepare(struct request *request)
{
    const struct subcommand *subcommand = subcommand_of(request);
    if (refuses(request, subcommand))
        return false;
    if (subcommand && !subcommand->write && topology_is_cluster())
        aim_at_slot(request);
    return true;
}

/* Redis is sent the command so that it checks the user's rights, and most of its replies are then replaced.
 */
void as_cluster_on_reply(struct request *request, struct slice reply)
{
    const struct subcommand *subcommand = subcommand_of(request);
    if (refuses(request, subcommand)) /* the setting may have changed meanwhile */
        return;
    bool is_allowed = !frame_is_error(reply) || slice_starts_with(reply, SLICE("-" DISABLED)) ||
                      slice_starts_with(reply, SLICE("-ERR Unknown node"));
    if (!disguise_offers_cluster(request->client) || !subcommand || !is_allowed ||
        (!subcommand->write && frame_is_error(reply))) {
        request_answer(request, reply);
    } else if (subcommand->write) {
        if (subcommand->write != write_keyslot)
            request->client->expects = EXPECTS_CLUSTER;
        subcommand->write(request);
        request_finish(request);
    } else if (reply.data[0] == ':') {
        answer_with_count(request, reply);
    } else {
        answer_with_keys(request, reply);
    }
}

/* On a connection to a real node they would change how it serves later commands. */
bool as_cluster_prepare_steering(struct request *request)
{
    if (!disguise_offers_cluster(request->client) && !topology_is_cluster())
        return true;
    if (!disguise_offers_cluster(request->client))
        request_fail(request, DISABLED);
    else if (client_is_in_transaction(request->client))
        request_fail(request, NOT_IN_TRANSACTION);
    else
        request_answer(request, SLICE("+OK\r\n"));
    return false;
}

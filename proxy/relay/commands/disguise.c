#include "relay/commands/disguise.h"

#include "base/glob.h"
#include "net/socket.h"
#include "resp/reply_framer.h"
#include "settings/settings.h"
#include "upstream/topology.h"

#include <openssl/sha.h>
#include <stdio.h>

#define HOST "<host>"
#define PORT "<port>"
#define LEFT_OUT "<left out>"

/* What kind of server a client is shown. */
enum view {
    ALWAYS = 1 << 0,
    MAY_BE_CLUSTER = 1 << 1,
    IS_CLUSTER = 1 << 2,
    IS_SENTINEL = 1 << 3,
    HAS_NO_REPLICAS = 1 << 4,
    IS_AT_PROXY = 1 << 5,
};

/* The fields of HELLO, INFO and CONFIG GET that say what the server is or where its nodes are. The first row
 * that fits decides, and without one Redis's value stands.
 *
 * Some Cluster clients insist on cluster_enabled before they ask for the slots. Clients that can do both go
 * by the mode, and would refuse commands over several slots, so that says `cluster` only once asked for. */
static const struct field {
    const char *pattern;
    enum view view;
    const char *shown;
} fields[] = {
    {"mode", IS_CLUSTER, "cluster"},
    {"mode", ALWAYS, "standalone"},
    {"redis_mode", IS_SENTINEL, "sentinel"},
    {"redis_mode", IS_CLUSTER, "cluster"},
    {"redis_mode", ALWAYS, "standalone"},
    {"server_mode", IS_SENTINEL, "sentinel"},
    {"server_mode", IS_CLUSTER, "cluster"},
    {"server_mode", ALWAYS, "standalone"},
    {"cluster_enabled", MAY_BE_CLUSTER, "1"},
    {"cluster_enabled", ALWAYS, "0"},
    {"cluster-enabled", IS_CLUSTER, "yes"},

    {"slave[0-9]*", HAS_NO_REPLICAS, LEFT_OUT},
    {"master_host", HAS_NO_REPLICAS, LEFT_OUT},
    {"master_port", HAS_NO_REPLICAS, LEFT_OUT},
    {"replicaof", HAS_NO_REPLICAS, ""},
    {"slaveof", HAS_NO_REPLICAS, ""},

    {"role", IS_AT_PROXY, "master"},
    {"connected_slaves", IS_AT_PROXY, "0"},
    {"tcp_port", IS_AT_PROXY, PORT},
    {"listener[0-9]*", IS_AT_PROXY, LEFT_OUT},
    {"bind", IS_AT_PROXY, HOST},
    {"port", IS_AT_PROXY, PORT},
    {"*-port", IS_AT_PROXY, "0"},
    {"*-announce-*ip*", IS_AT_PROXY, ""},
    {"*-announce-*name", IS_AT_PROXY, ""},
    {"unixsocket", IS_AT_PROXY, ""},
};

/* A Sentinel client's connections for data look like any other, so from the first on this holds for all. */
static bool has_sentinel_clients;

void disguise_note_sentinel_client(void)
{
    has_sentinel_clients = true;
}

static bool is_announced(void)
{
    return settings->cluster_announce.mode == SWITCH_YES;
}

/* A TLS client will check the certificate against the host that it is given, so it gets the name it used. */
struct address disguise_address(const struct client *client)
{
    if (is_announced())
        return settings->cluster_announce.address;
    struct address address = peer_own_address(client->stream.fd);
    const char *name = stream_server_name(&client->stream);
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._";
    if (name && name[strspn(name, letters)] == '\0' && !address.is_unix)
        (void)snprintf(address.host, sizeof address.host, "%s", name);
    return address;
}

const char *disguise_node_id(const struct address *address)
{
    static char id[2 * SHA_DIGEST_LENGTH + 1];
    char text[ADDRESS_TEXT_SIZE];
    unsigned char digest[SHA_DIGEST_LENGTH];
    address_format(address, text);
    SHA1((const unsigned char *)text, strlen(text), digest);
    for (size_t i = 0; i < sizeof digest; i++)
        (void)snprintf(id + 2 * i, 3, "%02x", digest[i]);
    return id;
}

bool disguise_has_cluster(void)
{
    return is_announced() || (settings->cluster_announce.mode == SWITCH_AUTO && topology_is_cluster());
}

bool disguise_offers_cluster(const struct client *client)
{
    return is_announced() || (disguise_has_cluster() && client->expects != EXPECTS_ANY_KIND &&
                              !client_is_on_unix_socket(client));
}

static unsigned view_of(const struct client *client)
{
    unsigned view = ALWAYS | (client->expects == EXPECTS_SENTINEL ? IS_SENTINEL : 0);
    if (settings->upstream.master_name)
        view |= HAS_NO_REPLICAS | (has_sentinel_clients ? IS_AT_PROXY : 0);
    if (!disguise_offers_cluster(client))
        return view;
    bool is_cluster = is_announced() || client->expects == EXPECTS_CLUSTER;
    return view | MAY_BE_CLUSTER | (is_cluster ? IS_CLUSTER | HAS_NO_REPLICAS | IS_AT_PROXY : 0);
}

bool disguise_hides_addresses(const struct client *client)
{
    return view_of(client) & IS_AT_PROXY;
}

bool disguise_may_apply(struct args args)
{
    (void)args;
    return disguise_has_cluster() || settings->upstream.master_name;
}

/* What to show for this field, valid until the next call. NULL if Redis's value stands. */
static const char *shown_for(const struct client *client, struct slice name)
{
    static char text[ADDRESS_HOST_SIZE];
    unsigned view = view_of(client);
    const struct field *field = fields, *end = fields + COUNT_OF(fields);
    while (field < end && !((field->view & view) && glob_match(slice_of(field->pattern), name)))
        field++;
    if (field == end)
        return NULL;
    if (strcmp(field->shown, PORT) == 0)
        (void)snprintf(text, sizeof text, "%d", disguise_address(client).port);
    else if (strcmp(field->shown, HOST) == 0)
        (void)snprintf(text, sizeof text, "%s", disguise_address(client).host);
    else
        return field->shown;
    return text;
}

void disguise_field(const struct client *client, struct slice name, struct slice value, struct buffer *out)
{
    const char *shown = shown_for(client, frame_text(name));
    if (shown)
        resp_bulk_text(out, shown);
    else
        buffer_append(out, value);
}

void disguise_info_line(const struct client *client, struct slice line, struct buffer *text)
{
    struct slice value = line, name;
    const char *shown = slice_split(&value, ':', &name) ? shown_for(client, name) : NULL;
    if (!shown) {
        buffer_append(text, line);
        buffer_append(text, SLICE("\n"));
    } else if (strcmp(shown, LEFT_OUT) != 0) {
        buffer_printf(text, "%.*s:%s\r\n", (int)name.size, name.data, shown);
    }
}

/* A master's reply has its offset second and its replicas third. */
void disguise_on_role(struct request *request, struct slice reply)
{
    struct slice elements, role, offset;
    size_t count;
    if (!(view_of(request->client) & HAS_NO_REPLICAS) || !frame_open(reply, &elements, &count) ||
        !frame_next(&elements, &role) || !frame_next(&elements, &offset)) {
        request_answer(request, reply);
        return;
    }
    resp_array(&request->reply, 3);
    resp_bulk_text(&request->reply, "master");
    resp_integer(&request->reply, offset.data[0] == ':' ? frame_integer(offset) : 0);
    resp_array(&request->reply, 0);
    request_finish(request);
}

void disguise_on_config_get(struct request *request, struct slice reply)
{
    struct slice pairs, name, value;
    size_t count;
    if (!frame_open(reply, &pairs, &count)) {
        request_answer(request, reply);
        return;
    }
    buffer_append(&request->reply, (struct slice){reply.data, reply.size - pairs.size});
    while (frame_next(&pairs, &name) && frame_next(&pairs, &value)) {
        buffer_append(&request->reply, name);
        disguise_field(request->client, name, value, &request->reply);
    }
    request_finish(request);
}

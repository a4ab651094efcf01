#include "relay/commands/commands.h"

#include "base/buffer.h"
#include "net/socket.h"
#include "relay/forward/forward.h"
#include "relay/pool/dedicated.h"
#include "settings/settings.h"
#include "stamp/stamp.h"
#include "upstream/connection.h"
#include "upstream/own_keys.h"
#include "upstream/topology.h"

#include <ctype.h>

/* MONITOR. The proxy's own work is told from clients' commands by what a client cannot imitate, so that no
 * client can hide a command from an audit. */

/* A connection for clients' commands is the proxy's own until a client has used it. */
static bool speaks_for_proxy(const struct connection *connection)
{
    return !pools_have(connection) || connection->state != CONNECTION_READY || !connection->last;
}

static bool is_own_connection(struct slice source)
{
    for (const struct node *node = node_first(); node; node = node->next) {
        if (node->address.is_unix)
            continue;
        for (const struct connection *connection = node->connections; connection;
             connection = connection->next) {
            char name[ADDRESS_TEXT_SIZE];
            if (speaks_for_proxy(connection) && connection->stream.open &&
                slice_equal(source, slice_of(peer_sees_name(connection->stream.fd, name))))
                return true;
        }
    }
    return false;
}

/* A line reads: 1798214404.250000 [0 127.0.0.1:51234] "GET" "key". `in_script` carries over from line to
 * line: the commands that a hidden script calls are hidden too. */
static bool monitor_hides(struct slice line, bool *in_script)
{
    struct slice time, db, source;
    if (!slice_split(&line, ' ', &time) || !slice_split(&line, ' ', &db) ||
        !slice_split(&line, ' ', &source) || source.size == 0)
        return false;
    source.size--;
    if (!slice_is(source, "lua"))
        *in_script = stamp_is_monitored_command(line) || is_own_connection(source);
    return *in_script;
}

/* Notifications: the channels on which Redis tells of changes to keys, and to the fields of keys */

/* A channel reads PREFIX, a database's number, "__:" and a subject. */
static const struct kind {
    const char *prefix;
    bool key_in_payload; /* or else in the subject */
    char before_key;     /* the key follows the first of these, if there is such a separator */
} kinds[] = {
    {"__keyspace@", false, 0},           /* KEY */
    {"__keyevent@", true, 0},            /* KEY */
    {"__subkeyspace@", false, 0},        /* KEY */
    {"__subkeyevent@", true, ':'},       /* LENGTH:KEY|FIELDS */
    {"__subkeyspaceitem@", false, 0},    /* KEY, a line break, FIELD */
    {"__subkeyspaceevent@", false, '|'}, /* EVENT|KEY */
};

static const struct kind *kind_of(struct slice channel)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (slice_starts_with(channel, slice_of(kinds[i].prefix)))
            return &kinds[i];
    return NULL;
}

/* Whether a message is a notification. If so, `key` starts with the name of the key that it is about. */
static bool notification_read(struct slice channel, struct slice payload, struct slice *key)
{
    const struct kind *kind = kind_of(channel);
    struct slice skipped;
    if (!kind)
        return false;
    slice_split(&channel, ':', &skipped);
    *key = kind->key_in_payload ? payload : channel;
    if (kind->before_key)
        slice_split(key, kind->before_key, &skipped);
    return true;
}

bool notification_may_come_on(struct slice channel)
{
    return kind_of(channel) != NULL || slice_equal(channel, SLICE("__redis__:invalidate"));
}

bool notification_may_match(struct slice pattern)
{
    struct slice literal = {pattern.data, 0};
    while (literal.size < pattern.size && !memchr("*?[\\", pattern.data[literal.size], 4))
        literal.size++;
    for (size_t i = 0; i < COUNT_OF(kinds) && literal.size < pattern.size; i++)
        if (slice_starts_with(slice_of(kinds[i].prefix), literal))
            return true;
    return kind_of(literal) != NULL;
}

/* Pushes */

/* The first and the last two elements of a push, which are all that the proxy looks at. */
struct push {
    struct slice kind;
    struct slice channel;
    struct slice last; /* a frame: the payload, the count or the invalidated keys */
};

static bool read_push(struct slice frame, struct push *push)
{
    struct slice elements, element;
    size_t count;
    if (!frame_open(frame, &elements, &count) || count < 2 || !frame_next(&elements, &element))
        return false;
    *push = (struct push){frame_text(element), SLICE(""), SLICE("")};
    while (frame_next(&elements, &element)) {
        push->channel = frame_text(push->last);
        push->last = element;
    }
    return true;
}

/* Whether the connection's channels and patterns only mirror those on the client's home node in a Cluster. */
static bool is_mirror(const struct pooled *pooled)
{
    const struct node *home = pooled->holder->routing.home;
    return home && pooled->connection->node != home;
}

/* Appends a confirmation about a shard channel, with the count of all nodes in place of `count`. */
static void recount_shard_channels(const struct client *client, struct slice frame, struct slice count,
                                   struct buffer *out)
{
    int64_t total = 0;
    for (const struct pooled *pooled = client->dedicated; pooled; pooled = pooled->next)
        total += pooled->subscriptions.shard_channels;
    buffer_append(out, (struct slice){frame.data, frame.size - count.size});
    resp_integer(out, total);
}

static void pass_on(struct pooled *pooled, struct slice frame)
{
    struct client *client = pooled->holder;
    /* This master has yet to get the client's HELLO, and the client cannot read the old protocol. */
    if (pooled->session->protocol != client->session->protocol) {
        client_wind_down(client, CLIENT_STRANDED);
        return;
    }
    request_push(client, frame);
    backpressure_check(client, pooled);
}

static bool is_withheld(const struct pooled *pooled, const struct push *push)
{
    struct slice key;
    if (notification_read(push->channel, frame_text(push->last), &key))
        return own_key_is(key);
    bool is_published = slice_is(push->kind, "message") || slice_is(push->kind, "pmessage");
    /* Sentinels publish their own addresses and the master's. */
    if (is_published && settings->upstream.master_name)
        return slice_equal(push->channel, SLICE("__sentinel__:hello"));
    /* An invalidation has the form of a message, with keys or nil in place of a text. */
    return is_published && is_mirror(pooled) && push->last.data[0] == '$' && !frame_is_null(push->last);
}

static void pass_message(struct pooled *pooled, struct slice frame, const struct push *push)
{
    if (is_withheld(pooled, push))
        return;
    if (push->last.data[0] != '*' || !slice_contains(push->last, SLICE(OWN_PREFIX))) {
        pass_on(pooled, frame);
        return;
    }
    struct buffer edited = {0};
    buffer_append(&edited, (struct slice){frame.data, frame.size - push->last.size});
    if (hide_among_keys(push->last, &edited) > 0)
        pass_on(pooled, buffer_slice(&edited));
    buffer_free(&edited);
}

/* Notes a confirmation's count, and returns the number of subscriptions of its kind. -1 if it is none. */
static int64_t note_confirmation(struct subscriptions *to, const struct push *push)
{
    int64_t total = frame_integer(push->last);
    if (slice_is(push->kind, "subscribe") || slice_is(push->kind, "unsubscribe"))
        return to->channels = total - to->patterns;
    if (slice_is(push->kind, "psubscribe") || slice_is(push->kind, "punsubscribe"))
        return to->patterns = total - to->channels;
    if (slice_is(push->kind, "ssubscribe") || slice_is(push->kind, "sunsubscribe"))
        return to->shard_channels = total;
    return -1;
}

static struct request *awaiting_confirmation(const struct pooled *pooled, struct slice kind)
{
    struct request *request = forward_request_of(pooled->connection->first);
    bool awaits =
        request && (request->flags & HANDLING_SUBSCRIPTION) && slice_is(kind, request->command->name);
    return awaits ? request : NULL;
}

/* A command gets a confirmation for each channel, and the last of them is its reply. */
static void take_confirmation(struct pooled *pooled, struct slice frame, const struct push *push,
                              int64_t left)
{
    struct client *client = pooled->holder;
    struct request *request = awaiting_confirmation(pooled, push->kind);
    bool is_of_shard = slice_is(push->kind, "ssubscribe") || slice_is(push->kind, "sunsubscribe");
    struct buffer recounted = {0};
    if (!dedicated_is_listening(pooled))
        pooled->dirt &= ~(unsigned)HANDLING_SUBSCRIPTION;
    else
        pooled->dirt |= HANDLING_SUBSCRIPTION;
    if (is_of_shard) {
        recount_shard_channels(client, frame, push->last, &recounted);
        frame = buffer_slice(&recounted);
    }
    if (request &&
        (request->args.count > 1 ? ++request->confirmations == request->args.count - 1 : left == 0)) {
        request->silent = false; /* CLIENT REPLY does not silence pushes */
        connection_answer(pooled->connection, frame);
    } else if (is_of_shard && !request && topology_is_cluster()) {
        /* The channel's slot has moved; libraries subscribe anew when they reconnect. */
        client_wind_down(client, CLIENT_CLOSING);
    } else if (is_of_shard || !is_mirror(pooled)) {
        pass_on(pooled, frame);
    }
    buffer_free(&recounted);
}

static bool take_push(struct pooled *pooled, struct slice frame, const struct push *push)
{
    struct request *request = awaiting_confirmation(pooled, push->kind);
    bool is_typed = frame.data[0] == '>';
    /* RESP2 has no type for pushes, but a subscriber can be sent no array that looks like one. */
    if (!is_typed && !request && (pooled->holder->session->protocol == 3 || !dedicated_is_listening(pooled)))
        return false;
    int64_t left = note_confirmation(&pooled->subscriptions, push);
    if (left >= 0)
        take_confirmation(pooled, frame, push, left);
    else if (is_typed || slice_contains(push->kind, SLICE("message")))
        pass_message(pooled, frame, push);
    else
        return false;
    return true;
}

/* A mirror starts before the home node does, whose OK the client must get first. */
static bool has_monitor_begun(const struct pooled *pooled)
{
    const struct pooled *at_home = dedicated_find(pooled->holder, pooled->holder->routing.home);
    return !is_mirror(pooled) || (at_home && at_home->monitoring);
}

bool pushes_take(struct pooled *pooled, struct slice frame)
{
    struct push push;
    if (pooled->connection->tunnel && !pooled->connection->first) {
        pass_on(pooled, frame);
        return true;
    }
    if (pooled->monitoring && frame.data[0] == '+' && isdigit((unsigned char)frame.data[1])) {
        if (!monitor_hides(frame_text(frame), &pooled->hiding_script) && has_monitor_begun(pooled))
            pass_on(pooled, frame);
        return true;
    }
    if ((frame.data[0] == '>' || frame.data[0] == '*') && read_push(frame, &push))
        return take_push(pooled, frame, &push);
    if (frame.data[0] == '>')
        pass_on(pooled, frame);
    return frame.data[0] == '>';
}

void pushes_start_monitor(struct request *request)
{
    const struct pooled *pooled = dedicated_find(request->client, request->node);
    if (pooled && pooled->monitoring)
        request_finish(request); /* Redis does not answer a second MONITOR */
    else
        forward_request(request);
}

void pushes_on_monitor(struct request *request, struct slice reply)
{
    if (!frame_is_error(reply))
        request->pooled->monitoring = request->pooled->connection->expects_pushes = true;
    request_answer(request, reply);
}

/* handshake.c: AUTH, HELLO, SELECT, RESET and the like.
 *
 * No command may change a shared connection. So credentials are put to Redis on an auth connection, and
 * SELECT and HELLO are sent on a connection that is already in the session they ask for, which gets Redis's
 * true reply. The client then moves to that session. On a dedicated connection each is simply forwarded, and
 * its reply proves which session the connection is in. Either way a change is noted only once Redis accepts
 * it. */
#include "relay/commands/commands.h"

#include "relay/commands/disguise.h"
#include "relay/forward/forward.h"
#include "relay/pool/dedicated.h"
#include "relay/pool/pool.h"
#include "upstream/topology.h"

#include <limits.h>
#include <stdlib.h>

struct hello {
    int protocol;
    struct credentials credentials;
    struct slice name; /* NULL data if none is given */
};

static struct pooled *own_connection(const struct request *request)
{
    return dedicated_find(request->client, request->node);
}

static void on_repeated(struct request *step, struct slice reply)
{
    struct pooled *pooled = own_connection(step);
    if (pooled && !frame_is_error(reply))
        pooled_prove_session(pooled, step->client->session);
    else
        client_wind_down(step->client, CLIENT_STRANDED);
    request_finish(step);
}

/* In a Cluster a client may listen, or have its keys tracked, on every master. To keep that, its other
 * connections get the same command. Its next command waits for them. */
static void repeat_on_other_masters(struct request *request)
{
    for (struct pooled *pooled = request->client->dedicated; pooled; pooled = pooled->next) {
        if (pooled->connection->node == request->node)
            continue;
        struct request *step = request_new_helper(request, request->frame, on_repeated);
        step->flags = request->flags;
        step->node = pooled->connection->node;
        pooled->dirt |= HANDLING_PINS; /* HELLO may give it the client's name */
        forward_request(step);
    }
}

/* Takes the reference. Without a session, the command has failed and changed nothing. */
static void settle(struct request *request, struct session *session)
{
    struct client *client = request->client;
    struct pooled *pooled = request->dedicated ? own_connection(request) : NULL;
    if (pooled)
        pooled_prove_session(pooled, session ? session : pooled->session);
    if (!session)
        return;
    bool is_change = session != client->session;
    bool repeats = is_change && pooled && !request->was_queued && client->masters_heard != 0;
    if (is_change && !repeats)
        dedicated_keep_only(client, pooled ? request->node : NULL);
    session_release(client->session);
    client->session = session;
    if (repeats)
        repeat_on_other_masters(request);
}

static void forward_in(struct request *request, struct session *session)
{
    request->session = session;
    forward_request(request);
}

void handshake_answer(struct request *request, struct slice reply)
{
    /* With sharing off, that connection was lent to the client, who has not come to its session after all. */
    if (request->session && request->session != request->client->session)
        dedicated_keep_only(request->client, NULL);
    request_answer(request, reply);
}

static void set_text(char **field, struct slice text)
{
    free(*field);
    *field = text.size > 0 ? alloc_copy(text.data, text.size) : NULL;
}

static void note_name(struct request *request, struct slice name)
{
    set_text(&request->client->name, name);
    if (request->dedicated && (name.size > 0 || request->was_queued))
        request->pooled->named = true;
    else if (request->pooled)
        pooled_restore_name(request->pooled);
}

void handshake_start_auth(struct request *request)
{
    if (own_connection(request))
        forward_request(request);
    else
        auth_ask(request, request->frame, AS_ANYONE, handshake_on_auth);
}

void handshake_on_auth(struct request *request, struct slice reply)
{
    struct args args = request->args;
    struct client *client = request->client;
    struct credentials credentials = {args.count > 2 ? args.at[1] : SLICE("default"),
                                      args.at[args.count - 1]};
    if (frame_is_error(reply)) {
        settle(request, NULL);
        if (!request->dedicated && as_sentinel_accepts(credentials, reply))
            reply = SLICE("+OK\r\n");
    } else {
        settle(request, session_sign_in(client->session, credentials, client->session->protocol));
        client->auth = AUTH_SIGNED_IN;
    }
    request_answer(request, reply);
}

/* On a fault `hello` has what came before it. */
static bool parse_hello(const struct request *request, struct hello *hello)
{
    struct args args = request->args;
    int64_t protocol = request->client->session->protocol;
    *hello = (struct hello){0};
    if (args.count > 1 && (!slice_to_integer(args.at[1], &protocol) || protocol < 2 || protocol > 3))
        return false;
    hello->protocol = (int)protocol;
    for (size_t i = 2; i < args.count; i++) {
        if (slice_is(args.at[i], "auth") && i + 2 < args.count) {
            hello->credentials = (struct credentials){args.at[i + 1], args.at[i + 2]};
            i += 2;
        } else if (slice_is(args.at[i], "setname") && i + 1 < args.count) {
            hello->name = args.at[++i];
        } else {
            return false;
        }
    }
    return true;
}

static void on_hello_tried(struct request *request, struct slice reply)
{
    if (frame_is_error(reply))
        request_answer(request, reply);
    else
        forward_request(request);
}

/* Redis 7.0 may sign a connection in and then fail the HELLO, so one that signs in is tried elsewhere first.
 */
void handshake_start_hello(struct request *request)
{
    struct client *client = request->client;
    struct hello hello;
    bool is_valid = parse_hello(request, &hello), signs_in = hello.credentials.user.data != NULL;
    if (own_connection(request) && (!signs_in || dedicated_confines_to_pubsub(client)))
        forward_request(request);
    else if (own_connection(request))
        auth_ask(request, request->frame, AS_ANYONE, on_hello_tried);
    else if (!is_valid || signs_in || client->auth != AUTH_SIGNED_IN)
        auth_ask(request, request->frame, is_valid && signs_in ? AS_ANYONE : AS_NEW_CLIENT,
                 handshake_on_hello);
    else
        forward_in(request, session_sign_in(client->session, client->session->credentials, hello.protocol));
}

/* The id of a connection that others share must not pass for the client's, or CLIENT KILL would hit them all.
 */
static void write_hello_reply(struct request *request, struct slice reply)
{
    struct slice fields = {0}, name, value;
    size_t count;
    frame_open(reply, &fields, &count);
    buffer_append(&request->reply, (struct slice){reply.data, reply.size - fields.size});
    while (frame_next(&fields, &name) && frame_next(&fields, &value)) {
        buffer_append(&request->reply, name);
        if (slice_is(frame_text(name), "id") && !request->dedicated)
            resp_integer(&request->reply, (int64_t)request->client->id);
        else
            disguise_field(request->client, name, value, &request->reply);
    }
}

/* The client stays whoever it was to Redis, which may be nobody. */
static void greet_as_sentinel(struct request *request, int protocol)
{
    struct client *client = request->client;
    settle(request, session_sign_in(client->session, client->session->credentials, protocol));
    as_sentinel_write_hello(client, &request->reply);
    request_finish(request);
}

void handshake_on_hello(struct request *request, struct slice reply)
{
    struct client *client = request->client;
    struct hello hello;
    bool is_valid = parse_hello(request, &hello), signs_in = hello.credentials.user.data != NULL;
    if (is_valid && frame_is_error(reply) && request->args.count > 1 && !request->dedicated &&
        as_sentinel_accepts(hello.credentials, reply)) {
        greet_as_sentinel(request, hello.protocol);
        return;
    }
    if (is_valid && !frame_is_error(reply)) {
        struct credentials credentials = signs_in ? hello.credentials : client->session->credentials;
        settle(request, session_sign_in(client->session, credentials, hello.protocol));
        client->auth = AUTH_SIGNED_IN;
        if (hello.name.data)
            note_name(request, hello.name);
    } else if (signs_in && request->dedicated && !dedicated_confines_to_pubsub(client) &&
               !slice_starts_with(reply, SLICE("-WRONGPASS"))) {
        /* Nobody knows who the connection is now. */
        request->pooled->dirt |= HANDLING_PINS;
        client_wind_down(client, CLIENT_STRANDED);
    } else {
        settle(request, NULL);
    }
    write_hello_reply(request, reply);
    handshake_answer(request, SLICE(""));
}

static bool parse_database(const struct request *request, int *db)
{
    int64_t number;
    if (!slice_to_integer(request->args.at[1], &number) || number < 0 || number > INT_MAX)
        return false;
    *db = (int)number;
    return true;
}

void handshake_start_select(struct request *request)
{
    int db;
    if (!own_connection(request) && parse_database(request, &db))
        forward_in(request, session_select(request->client->session, db));
    else
        forward_request(request);
}

void handshake_on_select(struct request *request, struct slice reply)
{
    int db;
    bool is_selected = !frame_is_error(reply) && parse_database(request, &db);
    settle(request, is_selected ? session_select(request->client->session, db) : NULL);
    handshake_answer(request, reply);
}

void handshake_start_rescue(struct request *request)
{
    if (own_connection(request))
        forward_request(request);
    else
        forward_in(request, session_select(request->client->session, 0));
}

void handshake_start_reset(struct request *request)
{
    request->silent &= request->client->reply_mode != REPLIES_OFF;
    if (own_connection(request))
        forward_request(request);
    else
        handshake_on_reset(request, SLICE("+RESET\r\n"));
}

void handshake_on_reset(struct request *request, struct slice reply)
{
    struct client *client = request->client;
    if (!frame_is_error(reply)) {
        transaction_forget(client);
        client->masters_heard = 0;
        client->gets_invalidations = false;
        if (client->pinning == PIN_TRACKING)
            client->pinning = PIN_NO_INLINE_STAMP;
        for (struct pooled *pooled = client->dedicated; pooled; pooled = pooled->next) {
            pooled->subscriptions = (struct subscriptions){0};
            pooled->monitoring = false;
        }
        settle(request, session_initial());
        dedicated_keep_only(client, client->pinning == PIN_NONE ? NULL : request->node);
        set_text(&client->name, SLICE(""));
        if (client->dedicated)
            pooled_restore_name(client->dedicated);
        client->reply_mode = REPLIES_ON;
        client->no_touch = false;
        client->auth = AUTH_UNCHECKED;
    }
    request_answer(request, reply);
}

void handshake_start_quit(struct request *request)
{
    const struct pooled *pooled = request->client->dedicated;
    if (pooled && pooled->connection->tunnel) {
        forward_request(request); /* only Redis knows whether replies are still to come */
        return;
    }
    client_wind_down(request->client, CLIENT_CLOSING);
    request_answer(request, SLICE("+OK\r\n"));
}

void handshake_on_no_touch(struct request *request, struct slice reply)
{
    if (!frame_is_error(reply))
        request->client->no_touch = slice_is(request->args.at[2], "on");
    request_answer(request, reply);
}

void handshake_on_setname(struct request *request, struct slice reply)
{
    if (!frame_is_error(reply))
        note_name(request, request->args.at[2]);
    request_answer(request, reply);
}

void handshake_on_setinfo(struct request *request, struct slice reply)
{
    struct client *client = request->client;
    if (!frame_is_error(reply))
        set_text(slice_is(request->args.at[2], "lib-name") ? &client->library_name : &client->library_version,
                 request->args.at[3]);
    request_answer(request, reply);
}

void handshake_on_getname(struct request *request, struct slice reply)
{
    const struct client *client = request->client;
    if (frame_is_error(reply))
        buffer_append(&request->reply, reply);
    else if (client->name)
        resp_bulk_text(&request->reply, client->name);
    else
        resp_null(&request->reply, client->session->protocol);
    request_finish(request);
}

/* The server ignores a capability that it does not know. */
bool handshake_prepare_capa(struct request *request)
{
    struct words words = WORDS("CLIENT", "CAPA", "none");
    request_rewrite_as(request, &words);
    return true;
}

bool handshake_prepare_reply(struct request *request)
{
    if (slice_is(request->args.at[2], "off") || slice_is(request->args.at[2], "skip")) {
        struct words words = WORDS("CLIENT", "REPLY", "ON");
        request_rewrite_as(request, &words);
    }
    return true;
}

void handshake_on_reply(struct request *request, struct slice reply)
{
    struct client *client = request->client;
    if (!frame_is_error(reply)) {
        request->silent = !slice_is(request->args.at[2], "on");
        if (!request->silent)
            client->reply_mode = REPLIES_ON;
        else if (client->reply_mode != REPLIES_OFF)
            client->reply_mode = slice_is(request->args.at[2], "off") ? REPLIES_OFF : REPLIES_SKIP_NEXT;
    }
    request_answer(request, reply);
}

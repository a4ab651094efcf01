/* A call waits on a channel, which is a node's control or probe connection together with what is known of it:
 * its user, its database and the scripts that it has loaded. The channel outlives the connection and opens
 * another for the next call. Calls are pipelined, except that the channel holds later ones back, in order,
 * while earlier ones must go again after NOSCRIPT, and while a plain command that may write awaits its
 * SELECT. */
#include "upstream/control.h"

#include "base/identity.h"
#include "settings/settings.h"
#include "upstream/connection.h"
#include "upstream/errors.h"
#include "upstream/redirect.h"

#include <assert.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <stdlib.h>
#include <utlist.h>

/* Scripts */

void script_identify(struct script *script)
{
    static size_t scripts;
    if (script->sha[0])
        return;
    unsigned char digest[SHA_DIGEST_LENGTH];
    SHA1((const unsigned char *)script->source, strlen(script->source), digest);
    for (size_t i = 0; i < sizeof digest; i++)
        (void)snprintf(script->sha + 2 * i, 3, "%02x", digest[i]);
    script->number = scripts++;
}

/* The origins are words, one for each line: "file:line" where the file changes, and else only "line". */
static bool append_origin(const struct script *script, size_t line, struct buffer *out)
{
    struct slice origins = slice_of(script->source + strlen(script->source) + 1), file = {0}, origin;
    while (slice_split(&origins, ' ', &origin)) {
        if (slice_contains(origin, SLICE(":")))
            slice_split(&origin, ':', &file);
        if (--line == 0) {
            buffer_printf(out, "%.*s:%.*s", SLICE_SHOWN(file), SLICE_SHOWN(origin));
            return true;
        }
    }
    return false;
}

void script_locate_error(const struct script *script, struct slice error, struct buffer *out)
{
    const struct slice mark = SLICE("user_script:");
    for (const char *found; (found = memmem(error.data, error.size, mark.data, mark.size));) {
        size_t start = (size_t)(found - error.data), end = start + mark.size, line = 0;
        for (; end < error.size && error.data[end] >= '0' && error.data[end] <= '9'; end++)
            line = line * 10 + (size_t)(error.data[end] - '0');
        buffer_append(out, (struct slice){error.data, start});
        if (!append_origin(script, line, out))
            buffer_append(out, (struct slice){found, end - start});
        error = slice_from(error, end);
    }
    buffer_append(out, error);
}

/* Calls */

enum {
    MOST_TRIES = 100,
};

struct pending {
    struct exchange exchange, select;
    struct control_call call; /* its words have moved into `command` */
    struct buffer command;    /* for a script, without its last word, which names the database */
    struct redirect redirect;
    struct control_channel *channel;
    control_done done;
    void *context;
    struct pending *prev, *next;
};

/* All of it is forgotten with the connection. */
struct channel_state {
    struct connection *connection; /* NULL until the next call */
    char *user;                    /* as Redis names it; asked only if a certificate may decide it */
    bool *loaded;                  /* by the scripts' numbers */
    size_t loaded_size;
    int db;       /* as of the last reply */
    int asked_db; /* once the SELECTs on their way have succeeded */
    size_t selects;
    bool is_stuck; /* it could not go back to database 0, where a new connection starts */
    struct buffer select_error, load_error; /* the latest of each */
};

struct control_channel {
    struct node *node;
    struct channel_state state;
    size_t in_flight;
    struct pending *selecting; /* a plain command that is sent only once its SELECT has succeeded */
    struct pending *missed;    /* calls that met NOSCRIPT */
    struct pending *later;     /* calls that wait for those two */
};

/* An exchange about the channel itself. */
struct query {
    struct exchange exchange;
    struct control_channel *channel;
    void (*read)(struct channel_state *state, struct slice reply);
};

static void send_on(struct control_channel *channel, struct pending *pending);

static void keep(struct buffer *kept, struct slice bytes)
{
    buffer_free(kept);
    buffer_append(kept, bytes);
}

/* Channels */

static void on_query_reply(struct exchange *exchange, struct slice reply)
{
    struct query *query = CONTAINER_OF(exchange, struct query, exchange);
    query->read(&query->channel->state, reply);
    free(query);
}

static void on_query_failure(struct exchange *exchange, const struct connection_failure *failure)
{
    (void)failure;
    free(CONTAINER_OF(exchange, struct query, exchange));
}

void control_send_words(struct connection *connection, struct exchange *exchange, struct words words)
{
    struct buffer command = {0};
    words_finish(&words, &command);
    connection_send(connection, exchange, buffer_slice(&command));
    buffer_free(&command);
}

static void send_query(struct control_channel *channel, struct words words,
                       void (*read)(struct channel_state *state, struct slice reply))
{
    static const struct exchange_handlers handlers = {.replied = on_query_reply, .failed = on_query_failure};
    struct query *query = alloc_zeroed(sizeof *query);
    *query = (struct query){{.handlers = &handlers}, channel, read};
    control_send_words(channel->state.connection, &query->exchange, words);
}

static bool certificate_may_name_user(void)
{
    return !settings->upstream.password && settings->upstream_tls && settings->upstream_tls_cert_file;
}

/* Every server that maps certificates to users names the user when it refuses ACL WHOAMI. */
static void read_user(struct channel_state *state, struct slice reply)
{
    struct slice user = frame_text(reply);
    if (slice_starts_with(reply, SLICE("-NOPERM this user ")))
        user = SLICE("default");
    else if (slice_take_prefix(&reply, "-NOPERM User "))
        slice_split(&reply, ' ', &user);
    else if (frame_is_error(reply))
        return;
    state->user = alloc_copy(user.data, user.size);
}

const char *control_user(void)
{
    if (!certificate_may_name_user())
        return settings->upstream.password && settings->upstream.user ? settings->upstream.user : "default";
    const char *user = NULL;
    for (const struct node *node = node_first(); node; node = node->next) {
        for (size_t i = 0; i < COUNT_OF(node->channels); i++) {
            const char *named = node->channels[i] ? node->channels[i]->state.user : NULL;
            if (named && user && strcmp(named, user) != 0)
                return NULL;
            user = named ? named : user;
        }
    }
    return user;
}

void control_encode_auth(const char *user, const char *password, struct buffer *out)
{
    if (!password)
        return;
    struct words auth = user ? WORDS("AUTH", user, password) : WORDS("AUTH", password);
    words_finish(&auth, out);
}

void control_encode_sign_in(struct buffer *out)
{
    control_encode_auth(settings->upstream.user, settings->upstream.password, out);
}

void control_encode_greeting(int protocol, struct buffer *out)
{
    struct words hello = WORDS("HELLO", protocol == 3 ? "3" : "2", "SETNAME", identity_connection_name());
    control_encode_sign_in(out);
    words_finish(&hello, out);
}

static void on_closed(struct connection *connection, const struct connection_failure *failure)
{
    (void)failure;
    struct channel_state *state = &((struct control_channel *)connection->owner)->state;
    free(state->user);
    free(state->loaded);
    buffer_free(&state->select_error);
    buffer_free(&state->load_error);
    *state = (struct channel_state){0};
    if (connection->first)
        topology_doubt();
}

static void read_server_id(struct channel_state *state, struct slice reply)
{
    if (!frame_is_error(reply))
        connection_learn_id(state->connection, reply);
}

static void open_connection(struct control_channel *channel)
{
    static const struct connection_handlers handlers = {.closed = on_closed};
    struct buffer greeting = {0};
    control_encode_sign_in(&greeting);
    channel->state.connection = connection_open(channel->node, &greeting, &handlers, channel);
    /* With its id known, a client's CLIENT KILL can spare the connection. HELLO needs no right. */
    send_query(channel, WORDS("HELLO", "2", "SETNAME", identity_connection_name()), read_server_id);
    if (certificate_may_name_user())
        send_query(channel, WORDS("ACL", "WHOAMI"), read_user);
}

static struct control_channel *channel_of(struct node *node, bool probe)
{
    struct control_channel **channel = &node->channels[probe];
    if (!*channel) {
        *channel = alloc_zeroed(sizeof **channel);
        (*channel)->node = node;
    }
    return *channel;
}

void control_reconnect_probe(struct node *node)
{
    struct connection *connection = channel_of(node, true)->state.connection;
    if (connection && !connection->first)
        connection_close(connection, "to look its name up again");
}

static void read_load_reply(struct channel_state *state, struct slice reply)
{
    keep(&state->load_error, frame_is_error(reply) ? reply : SLICE(""));
}

static void forget_scripts(struct channel_state *state)
{
    state->loaded_size = 0;
}

static void load_script(struct control_channel *channel, const struct script *script)
{
    struct channel_state *state = &channel->state;
    if (state->loaded_size <= script->number)
        state->loaded = alloc_resize(state->loaded, (script->number + 1) * sizeof *state->loaded);
    while (state->loaded_size <= script->number)
        state->loaded[state->loaded_size++] = false;
    if (!state->loaded[script->number])
        send_query(channel, WORDS("SCRIPT", "LOAD", script->source), read_load_reply);
    state->loaded[script->number] = true;
}

/* Ending a call */

static void finish(struct pending *pending, struct slice reply)
{
    struct buffer located = {0};
    if (pending->done && pending->call.script && frame_is_error(reply)) {
        script_locate_error(pending->call.script, reply, &located);
        reply = buffer_slice(&located);
    }
    if (pending->done) {
        redisReply *value = value_decode(reply);
        pending->done(pending->context, value);
        value_free(value);
    }
    buffer_free(&located);
    buffer_free(&pending->command);
    free(pending);
}

static void finish_unanswered(struct pending *pending, const struct connection_failure *failure)
{
    struct buffer reply = {0};
    if (failure->refusal.size > 0)
        resp_error(&reply, "ERR lcnproxy cannot sign in to Redis (%s)", failure->reason);
    else
        connection_failure_reply(failure, &reply);
    finish(pending, buffer_slice(&reply));
    buffer_free(&reply);
}

static void send_held_calls(struct control_channel *channel)
{
    if (channel->selecting || (channel->missed && channel->in_flight > 0))
        return;
    if (channel->missed)
        forget_scripts(&channel->state);
    struct pending *all = channel->missed;
    DL_CONCAT(all, channel->later);
    channel->missed = channel->later = NULL;
    while (all && !channel->selecting) {
        struct pending *pending = all;
        DL_DELETE(all, pending);
        send_on(channel, pending);
    }
    channel->later = all;
}

static void resend(struct redirect *redirect)
{
    struct pending *pending = CONTAINER_OF(redirect, struct pending, redirect);
    send_on(channel_of(redirect->node, pending->call.probe), pending);
}

static void answer(struct redirect *redirect, struct slice reply)
{
    finish(CONTAINER_OF(redirect, struct pending, redirect), reply);
}

static void take_error(struct pending *pending, struct slice reply)
{
    static const struct redirect_handlers handlers = {resend, answer, MOST_TRIES};
    struct control_channel *channel = pending->channel;
    const struct control_call *call = &pending->call;
    bool is_missing = call->script && slice_starts_with(reply, SLICE("-NOSCRIPT No matching script")) &&
                      !slice_contains(reply, SLICE(" script: "));
    bool may_follow = !call->node && (call->follow_ask || redirect_kind_of(reply) != REDIRECT_ASK);
    /* The first miss may be of a script that was flushed. After that, a refused SCRIPT LOAD is the cause. */
    if (is_missing && pending->redirect.tries > 0 && buffer_size(&channel->state.load_error) > 0)
        finish(pending, buffer_slice(&channel->state.load_error));
    else if (is_missing && ++pending->redirect.tries < MOST_TRIES)
        DL_APPEND(channel->missed, pending);
    else if (!may_follow || !redirect_follow(&pending->redirect, &handlers, NULL, reply))
        finish(pending, reply);
}

static void on_reply(struct exchange *exchange, struct slice reply)
{
    struct pending *pending = CONTAINER_OF(exchange, struct pending, exchange);
    struct control_channel *channel = pending->channel;
    channel->in_flight--;
    if (!pending->call.script && channel->state.db != pending->call.db)
        finish(pending, buffer_slice(&channel->state.select_error));
    else if (frame_is_error(reply))
        take_error(pending, reply);
    else
        finish(pending, reply);
    send_held_calls(channel);
}

/* It writes nothing, so it may also be sent twice. */
static bool may_go_anywhere(const struct pending *pending)
{
    const struct control_call *call = &pending->call;
    return topology_is_cluster() && call->probe && !call->node && call->slot == NO_SLOT && pending->done;
}

/* A master that is dying may still accept connections, so it is not yet known to be down. */
static struct node *another_master(struct node *failed)
{
    for (size_t i = 0; i < topology_master_count(); i++)
        if (topology_master(i) != failed && node_is_live(topology_master(i)))
            return topology_master(i);
    return failed;
}

static void on_failure(struct exchange *exchange, const struct connection_failure *failure)
{
    struct pending *pending = CONTAINER_OF(exchange, struct pending, exchange);
    struct control_channel *channel = pending->channel;
    channel->in_flight--;
    if (may_go_anywhere(pending) && ++pending->redirect.tries <= 2) {
        pending->redirect.node = another_master(channel->node);
        resend(&pending->redirect);
    } else {
        finish_unanswered(pending, failure);
    }
    send_held_calls(channel);
}

/* Sending a call */

static const struct exchange_handlers call_handlers = {.replied = on_reply, .failed = on_failure};

static bool is_surely_in(const struct channel_state *state, int db)
{
    return state->selects == 0 && state->db == db;
}

static void transmit(struct control_channel *channel, struct pending *pending)
{
    struct connection *connection = channel->state.connection;
    const struct control_call *call = &pending->call;
    if (call->script)
        load_script(channel, call->script);
    if (pending->redirect.asking)
        connection_send_ignored(connection, SLICE("*1\r\n$6\r\nASKING\r\n"));
    channel->in_flight++;
    pending->exchange.handlers = &call_handlers;
    connection_send(connection, &pending->exchange, buffer_slice(&pending->command));
    if (!call->script)
        return;
    struct words db = {0};
    if (is_surely_in(&channel->state, call->db))
        words_add(&db, SLICE(""));
    else
        words_add_integer(&db, call->db);
    connection_write(connection, buffer_slice(&db.encoded));
    words_free(&db);
}

static void on_selected(struct exchange *exchange, struct slice reply)
{
    struct pending *pending = CONTAINER_OF(exchange, struct pending, select);
    struct control_channel *channel = pending->channel;
    struct channel_state *state = &channel->state;
    if (frame_is_error(reply))
        keep(&state->select_error, reply);
    else
        state->db = pending->call.db;
    if (--state->selects == 0)
        state->asked_db = state->db;
    state->is_stuck |= pending->call.db == 0 && frame_is_error(reply);
    if (channel->selecting != pending)
        return;
    if (frame_is_error(reply))
        finish(pending, reply);
    else
        transmit(channel, pending);
    channel->selecting = NULL;
    send_held_calls(channel);
}

static void on_select_failure(struct exchange *exchange, const struct connection_failure *failure)
{
    struct pending *pending = CONTAINER_OF(exchange, struct pending, select);
    struct control_channel *channel = pending->channel;
    if (channel->selecting != pending)
        return;
    finish_unanswered(pending, &(struct connection_failure){failure->reason, false, failure->refusal});
    channel->selecting = NULL;
    send_held_calls(channel);
}

static void send_select(struct control_channel *channel, struct pending *pending)
{
    static const struct exchange_handlers handlers = {.replied = on_selected, .failed = on_select_failure};
    struct words select = WORDS("SELECT");
    words_add_integer(&select, pending->call.db);
    channel->state.asked_db = pending->call.db;
    channel->state.selects++;
    pending->select.handlers = &handlers;
    control_send_words(channel->state.connection, &pending->select, select);
}

/* A probe that ran in the wrong database did no harm, and its reply is dropped. A script selects its own, but
 * a Cluster decides on ASK by looking for the keys in the connection's. */
static void send_on(struct control_channel *channel, struct pending *pending)
{
    const struct control_call *call = &pending->call;
    pending->channel = channel;
    if (channel->missed || channel->selecting || channel->later) {
        DL_APPEND(channel->later, pending);
        return;
    }
    if (channel->state.is_stuck && !channel->state.connection->first)
        connection_close(channel->state.connection, "it cannot select database 0");
    if (!channel->state.connection)
        open_connection(channel);
    if (!call->script && !call->probe && !is_surely_in(&channel->state, call->db)) {
        channel->selecting = pending;
        send_select(channel, pending);
        return;
    }
    if ((!call->script || topology_is_cluster()) && channel->state.asked_db != call->db)
        send_select(channel, pending);
    transmit(channel, pending);
}

static void start(const struct control_call *call, struct buffer *command, control_done done, void *context)
{
    struct pending *pending = alloc_zeroed(sizeof *pending);
    pending->call = *call;
    buffer_move(&pending->command, command);
    pending->redirect = (struct redirect){.node = call->node ? call->node : topology_node(call->slot),
                                          .slot = call->slot,
                                          .asking = call->asking};
    pending->done = done;
    pending->context = context;
    resend(&pending->redirect);
}

/* Leaves room in the count for the prelude's word. */
static void encode_script(struct control_call *call, const char *command, const char *script,
                          struct buffer *out)
{
    struct words words = WORDS(command, script);
    words_add_integer(&words, (int64_t)call->key_count);
    resp_array(out, words.count + call->words.count + 1);
    buffer_move(out, &words.encoded);
    buffer_move(out, &call->words.encoded);
    call->words.count = 0;
}

void control_call_encode_eval(struct control_call *call, struct buffer *out)
{
    encode_script(call, call->probe ? "EVAL_RO" : "EVAL", call->script->source, out);
    resp_bulk(out, SLICE(""));
}

static void encode_by_hash(struct control_call *call, struct buffer *out)
{
    /* A script whose first line declares flags has its own way to say that it does not write. */
    bool needs_read_only = call->probe && strncmp(call->script->source, "#!", 2) != 0;
    script_identify(call->script);
    encode_script(call, needs_read_only ? "EVALSHA_RO" : "EVALSHA", call->script->sha, out);
}

void control_call_encode_evalsha(struct control_call *call, struct buffer *out)
{
    encode_by_hash(call, out);
    resp_bulk(out, SLICE(""));
}

void control_send(struct control_call *call, control_done done, void *context)
{
    struct buffer command = {0};
    if (call->script)
        encode_by_hash(call, &command);
    else
        words_finish(&call->words, &command);
    start(call, &command, done, context);
}

bool control_is_refused(const redisReply *reply)
{
    return value_is_error(reply) && error_kind_of(value_bytes(reply)) == ERROR_REFUSED;
}

void control_pass_over(struct node *silent)
{
    const struct connection *connection = channel_of(silent, true)->state.connection;
    if (!connection || topology_node(NO_SLOT) == silent)
        return;
    for (struct exchange *exchange = connection->first; exchange; exchange = exchange->next) {
        if (exchange->handlers != &call_handlers)
            continue;
        struct pending *pending = CONTAINER_OF(exchange, struct pending, exchange);
        if (!may_go_anywhere(pending))
            continue;
        struct buffer command = {0};
        buffer_append(&command, buffer_slice(&pending->command));
        start(&pending->call, &command, pending->done, pending->context);
        pending->done = NULL;
    }
}

void control_call_add_key(struct control_call *call, struct slice key)
{
    assert(call->key_count == call->words.count);
    words_add(&call->words, key);
    call->key_count++;
}

void control_call_add_own_key(struct control_call *call, enum own_key kind)
{
    struct own_key_name name = own_key(kind, topology_is_cluster() ? call->slot : NO_SLOT);
    control_call_add_key(call, slice_of(name.text));
}

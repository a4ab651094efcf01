#include "relay/pool/pool.h"

#include "net/socket.h"
#include "settings/settings.h"
#include "upstream/facts.h"
#include "upstream/topology.h"

#include <stdlib.h>
#include <utlist.h>

/* Redis 8.8 does not answer a failed sign-in that is pipelined behind another reply. So each connection has
 * one command in flight, and a crowd of clients gets several connections. */
enum {
    MOST_CONNECTIONS = 8,
    UNUSED_FOR_US = SECOND_US,
    MOST_TRIES = 3,
    RETRY_US = 20 * MILLISECOND_US,
};

struct asker {
    struct request *request;
    reply_handler on_reply;
    struct asker *prev, *next;
};

struct question {
    struct buffer key; /* a byte for `as`, then the command */
    int tries;
    struct asker *askers;
    UT_hash_handle hh;
};

struct auth_connection {
    struct connection *connection; /* NULL until it is needed */
    struct question *question;     /* it was sent, so whoever asks now needs a later answer */
    struct exchange exchange;
};

static struct question *waiting; /* a table, in the order asked */
static struct auth_connection connections[MOST_CONNECTIONS];
static bool is_local;

static void ask_waiting(struct deferred_call *call);
static struct deferred_call asking = {.run = ask_waiting};

static struct question *take_waiting(void)
{
    struct question *question = waiting;
    HASH_DEL(waiting, question);
    return question;
}

static void answer(struct question *question, struct slice reply)
{
    struct asker *asker, *next;
    DL_FOREACH_SAFE (question->askers, asker, next) {
        asker->on_reply(asker->request, reply);
        free(asker);
    }
    buffer_free(&question->key);
    free(question);
}

static struct question *end_question(struct auth_connection *auth)
{
    struct question *question = auth->question;
    auth->question = NULL;
    loop_defer(&asking, PHASE_WORK);
    return question;
}

static void wait_in_line(void *context)
{
    struct question *question = context, *equal;
    HASH_FIND(hh, waiting, question->key.block, buffer_size(&question->key), equal);
    if (equal) {
        DL_CONCAT(equal->askers, question->askers);
        buffer_free(&question->key);
        free(question);
    } else {
        HASH_ADD_KEYPTR(hh, waiting, question->key.block, buffer_size(&question->key), question);
    }
    loop_defer(&asking, PHASE_WORK);
}

static void on_failure(struct exchange *exchange, const struct connection_failure *failure)
{
    struct auth_connection *auth = CONTAINER_OF(exchange, struct auth_connection, exchange);
    struct question *question = end_question(auth);
    /* No question changes anything, so any may be put to another master. */
    if (topology_is_cluster() && ++question->tries < MOST_TRIES) {
        loop_after(RETRY_US, wait_in_line, question);
        return;
    }
    struct buffer reply = {0};
    connection_failure_reply(&(struct connection_failure){.reason = failure->reason}, &reply);
    answer(question, buffer_slice(&reply));
    /* Otherwise each question in turn would wait out a silent server's deadline. */
    while (waiting && !facts.reachable)
        answer(take_waiting(), buffer_slice(&reply));
    buffer_free(&reply);
}

static void on_reply(struct exchange *exchange, struct slice reply)
{
    struct auth_connection *auth = CONTAINER_OF(exchange, struct auth_connection, exchange);
    struct question *question = end_question(auth);
    if (pools_close_idle_after(reply) && ++question->tries < MOST_TRIES) {
        connection_close(auth->connection, "Redis has reached its maxclients");
        loop_after(RETRY_US, wait_in_line, question);
        return;
    }
    connection_learn_id(auth->connection, reply);
    is_local = peer_sees_local_client(auth->connection->stream.fd);
    answer(question, reply);
}

static void on_closed(struct connection *connection, const struct connection_failure *failure)
{
    (void)failure;
    ((struct auth_connection *)connection->owner)->connection = NULL;
}

static void send_command(struct auth_connection *auth, struct slice command,
                         const struct exchange_handlers *handlers)
{
    static const struct connection_handlers connection_handlers = {.closed = on_closed};
    if (!auth->connection)
        auth->connection =
            connection_open(topology_node(NO_SLOT), &(struct buffer){0}, &connection_handlers, auth);
    auth->exchange = (struct exchange){.handlers = handlers};
    connection_send(auth->connection, &auth->exchange, command);
}

static void send_question(struct auth_connection *auth)
{
    static const struct exchange_handlers handlers = {.replied = on_reply, .failed = on_failure};
    send_command(auth, slice_from(buffer_slice(&auth->question->key), 1), &handlers);
}

static void on_reset(struct exchange *exchange, struct slice reply)
{
    struct auth_connection *auth = CONTAINER_OF(exchange, struct auth_connection, exchange);
    if (frame_is_error(reply) && settings->upstream_tls_cert_file) {
        answer(end_question(auth), SLICE("-NOAUTH this server has no RESET, so clients must sign in\r\n"));
        return;
    }
    if (frame_is_error(reply))
        connection_close(auth->connection,
                         "this server has no RESET, so a new client needs a new connection");
    send_question(auth);
}

static void ask(struct auth_connection *auth, struct question *question)
{
    static const struct exchange_handlers handlers = {.replied = on_reset, .failed = on_failure};
    auth->question = question;
    if (auth->connection && auth->connection->node != topology_node(NO_SLOT))
        connection_close(auth->connection, "another master takes the questions");
    /* Even a new connection is signed in, if Redis knows the proxy by its certificate. */
    if (question->key.block[0] == AS_NEW_CLIENT && (auth->connection || settings->upstream_tls_cert_file))
        send_command(auth, SLICE("*1\r\n$5\r\nRESET\r\n"), &handlers);
    else
        send_question(auth);
}

static void ask_waiting(struct deferred_call *call)
{
    (void)call;
    while (waiting && !facts.known && facts.problem[0]) {
        struct buffer reply = {0};
        resp_error(&reply, "%s", facts.problem);
        answer(take_waiting(), buffer_slice(&reply));
        buffer_free(&reply);
    }
    for (size_t i = 0; i < MOST_CONNECTIONS && waiting && facts.known; i++) {
        struct auth_connection *auth = &connections[i];
        if (!auth->question && (auth->connection || HASH_COUNT(waiting) > 2 * i))
            ask(auth, take_waiting());
    }
}

void auth_ask(struct request *request, struct slice command, enum auth_as as, reply_handler handler)
{
    struct question *question = alloc_zeroed(sizeof *question);
    buffer_append(&question->key, (struct slice){&(char){(char)as}, 1});
    buffer_append(&question->key, command);
    struct asker *asker = alloc_zeroed(sizeof *asker);
    *asker = (struct asker){.request = request, .on_reply = handler};
    DL_APPEND(question->askers, asker);
    wait_in_line(question);
}

void auth_tend(void)
{
    ARRAY_FOREACH (struct auth_connection, auth, connections, MOST_CONNECTIONS) {
        if (!auth->connection)
            continue;
        if (auth->connection->node != topology_node(NO_SLOT))
            connection_close(auth->connection, "another master takes the questions");
        else if (auth != connections && !auth->question &&
                 loop_now_us() - auth->connection->active_us > UNUSED_FOR_US)
            connection_close(auth->connection, "it is not needed");
    }
    loop_defer(&asking, PHASE_WORK);
}

bool auth_is_local(void)
{
    return is_local;
}

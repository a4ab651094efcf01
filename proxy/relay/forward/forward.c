/* forward.c: sending a client's command to Redis untouched, behind its stamp, and taking its reply.
 *
 * No write lands while its key has an old stamp. Usually the stamp goes inline: on the write's own
 * connection, just before it, where Redis's order is all the guarantee that is needed. If the client's
 * connection cannot carry the stamp, the write waits while the control connection makes it. For a user with
 * limited rights it first waits for Redis to say that the write is allowed, since a stamp lets a key be
 * swept. All of a client's writes take these steps side by side, and are sent in order as they become ready.
 *
 * A write that gets no stamp is never run. So that the client still gets Redis's own error, it is rehearsed:
 * queued in a transaction that cannot be executed.
 *
 * replies.c has the way back, and outage.c what happens while Redis is away. */
#include "relay/forward/forward.h"

#include "relay/forward/steps.h"
#include "relay/pool/dedicated.h"
#include "upstream/errors.h"
#include "upstream/topology.h"

#define MULTI SLICE("*1\r\n$5\r\nMULTI\r\n")
/* With a word too many, EXEC is refused and discards the transaction, whatever the user's rights. */
#define ABORT SLICE("*2\r\n$4\r\nEXEC\r\n$3\r\nnot\r\n")

/* Sending */

static struct pooled *choose_connection(struct request *request)
{
    struct client *client = request->client;
    bool has_own = client->dedicated && dedicated_find(client, request->node);
    /* A rehearsal would end the client's watches, and its order does not matter. */
    if (has_own && request->stamping == STAMPING_REFUSED && !request_is_whole_transaction(request))
        return pool_shared(client->session, request->node, POOLED_SHARED);
    if (has_own)
        return dedicated_for(request);
    /* A later command must not overtake an earlier one by way of a newer connection. */
    for (const struct request *earlier = request; earlier != client->queue;) {
        earlier = earlier->prev;
        if (earlier->state == REQUEST_SENT && earlier->node == request->node)
            return earlier->pooled;
    }
    if ((request->flags & HANDLING_DEDICATED) || client->pinning != PIN_NONE || !dedicated_is_optional())
        return dedicated_for(request);
    return pool_shared(request_session(request), request->node,
                       request->flags & HANDLING_SLOW ? POOLED_SHARED_SLOW : POOLED_SHARED);
}

/* Replies can no longer be told apart, so a command whose reply the proxy must see is refused. */
static void send_through_tunnel(struct request *request, struct connection *connection)
{
    connection->tunnel = true;
    if (request->state != REQUEST_HANDLING)
        request_move(request, REQUEST_HANDLING);
    if (request->on_reply || request->stamping == STAMPING_REFUSED) {
        replies_answer_unrun(request,
                             SLICE("-ERR lcnproxy cannot serve this command after SYNC or SCRIPT DEBUG\r\n"));
        return;
    }
    connection_write(connection, request->frame);
    request_finish(request);
}

static void rehearse(struct request *request, struct pooled *pooled)
{
    struct slice commands = request->frame;
    if (request_is_whole_transaction(request)) {
        commands.size -= replies_last(commands).size;
    } else {
        request->exchange.extra_replies = 2;
        connection_write(pooled->connection, MULTI);
    }
    connection_write(pooled->connection, commands);
    connection_write(pooled->connection, ABORT);
}

void forward_touch(struct connection *connection, int slot)
{
    struct buffer script = {0};
    stamp_encode_touch(slot, &script);
    connection_send_ignored(connection, buffer_slice(&script)); /* a server that refuses it has no writes */
    buffer_free(&script);
}

static void send_now(struct request *request)
{
    struct pooled *pooled = choose_connection(request);
    struct connection *connection = pooled->connection;
    /* Whatever is sent on a shared connection leaves it as it was: see handshake.c. */
    assert(pooled->holder || pooled->session == request_session(request));
    pooled->dirt |= pooled->holder ? request->flags & HANDLING_DIRTIES : 0;
    if ((request->flags & HANDLING_TUNNELS) || connection->tunnel) {
        send_through_tunnel(request, connection);
        return;
    }
    if (connection->state != CONNECTION_READY)
        request_keep(request); /* in case Redis refuses the connection */
    if (request->stamping == STAMPING_INLINE)
        writes_stamp_inline(connection, request);
    if (request->flags & HANDLING_FLUSHES) {
        connection_seal(connection);
        stamp_note_flush_sent();
    }
    if (request->flags & HANDLING_AWAITS_WRITES)
        forward_touch(connection, request->slot);
    if (request->asking)
        connection_send_ignored(connection, SLICE("*1\r\n$6\r\nASKING\r\n"));
    forward_expect(request, pooled);
    if (request->stamping == STAMPING_REFUSED)
        rehearse(request, pooled);
    else
        connection_write(connection, request->frame);
}

/* Without a rehearsal, the reason stands in for Redis's reply. */
static void answer_refused(struct request *request)
{
    struct buffer reason = {0};
    struct slice cause;
    buffer_move(&reason, &request->reply);
    request_move(request, REQUEST_HANDLING);
    request->redirect.tries += MOST_REDIRECTS / 5; /* its stamp has tried about as often */
    if (connection_error_of(frame_text(buffer_slice(&reason)), &cause))
        replies_answer_unreachable(request, cause);
    else if (!replies_follow_redirect(request, buffer_slice(&reason)))
        replies_answer_unrun(request, buffer_slice(&reason));
    buffer_free(&reason);
}

static bool is_refused_for_outage(const struct request *request)
{
    struct slice cause;
    return request->stamping == STAMPING_REFUSED &&
           connection_error_of(frame_text(buffer_slice(&request->reply)), &cause);
}

static bool may_rehearse(struct request *request)
{
    return redirect_kind_of(buffer_slice(&request->reply)) == REDIRECT_NONE &&
           !is_refused_for_outage(request) && (pool_rights(request->client->session)->granted & RIGHT_MULTI);
}

static void send_or_abandon(struct request *request)
{
    if (request->client->state >= CLIENT_STRANDED) {
        request_move(request, REQUEST_HANDLING);
        request->silent |= !request->finished;
        request_hang_up(request);
        replies_answer_unrun(request, CLOSING);
    } else if (request->stamping == STAMPING_REFUSED && !may_rehearse(request)) {
        answer_refused(request);
    } else {
        send_now(request);
    }
}

static struct request *first_unsent(struct request *request)
{
    while (request && (request->state < REQUEST_WAITING || request->state > REQUEST_READY))
        request = request->next;
    return request;
}

/* A trailing request need not wait for those that are answered, nor for trailing ones that are sent. */
static struct request *first_awaited(struct request *request)
{
    while (request && (request->state == REQUEST_DONE ||
                       (request->state == REQUEST_SENT && (request->flags & HANDLING_MAY_TRAIL))))
        request = request->next;
    return request;
}

/* Sending a request may finish it, which frees no request that is unfinished. So the next is found first. */
void forward_ready(struct client *client)
{
    struct request *request = client->unsent > 0 ? first_unsent(client->queue) : NULL, *next;
    for (; request && request->state == REQUEST_READY; request = next) {
        size_t unsent = client->unsent;
        next = first_unsent(request->next);
        send_or_abandon(request);
        if (client->unsent >= unsent)
            break; /* it is on its way again, and the rest must wait for it */
    }
    request = client->trailing > 0 ? first_awaited(client->queue) : NULL;
    for (; request && request->state == REQUEST_TRAILING; request = next) {
        next = first_awaited(request->next);
        send_or_abandon(request);
    }
}

/* Waiting to be sent */

static void after_outage(struct request *request, struct slice error)
{
    if (error.size > 0)
        replies_answer_unrun(request, error);
    else
        forward_after_stamp(request);
}

/* It is checked and stamped afresh, since the server may be another one by then. */
void forward_after_outage(struct request *request)
{
    buffer_free(&request->reply);
    stamp_release(&request->stamp);
    if (request->stamping == STAMPING_REFUSED)
        request->stamping = STAMPING_AHEAD;
    outage_wait(request, after_outage);
}

static void become_ready(struct request *request)
{
    if (is_refused_for_outage(request) && outage_has_time_for(request)) {
        forward_after_outage(request);
        return;
    }
    request_move(request, REQUEST_READY);
    client_wake(request->client);
}

/* An error that tells of Redis's state is the one that the write would have got. */
static void refuse_for(struct request *request, const char *error, const char *step)
{
    const char *place = strstr(error, " script: ");
    struct slice text = {error, place ? (size_t)(place - error) : strlen(error)}, cause;
    enum error_kind kind = error_kind_of(text);
    bool is_state = (kind == ERROR_PASSING || kind == ERROR_WRITES_STOPPED) &&
                    !slice_starts_with(text, SLICE("ERR ")) && !slice_starts_with(text, SLICE("ASK "));
    request->stamping = STAMPING_REFUSED;
    if (is_state || connection_error_of(text, &cause))
        resp_error(&request->reply, "%.*s", (int)text.size, text.data);
    else
        resp_error(&request->reply, "ERR the write did not run, because lcnproxy could not %s it (%.*s)",
                   step, (int)text.size, text.data);
}

static void on_stamped_ahead(struct stamp_ticket *ticket, const char *error)
{
    struct request *request = CONTAINER_OF(ticket, struct request, stamp);
    if (error && !writes_may_go_unstamped(request, error))
        refuse_for(request, error, "stamp");
    become_ready(request);
}

static void on_all_rights(struct gather *gather)
{
    struct request *request = CONTAINER_OF(gather, struct request, gather);
    if (request->stamping == STAMPING_REFUSED || request->client->state >= CLIENT_STRANDED) {
        become_ready(request);
        return;
    }
    request_move(request, REQUEST_STAMPING);
    writes_stamp_ahead(request, on_stamped_ahead);
}

/* Where Redis can never be asked, every write may be allowed, and so it is stamped. */
static void on_right(void *context, enum acl_verdict verdict, const char *refusal)
{
    struct request *request = context;
    if (request->stamping != STAMPING_REFUSED && verdict == ACL_UNKNOWN) {
        refuse_for(request, refusal, "check the rights for");
    } else if (request->stamping != STAMPING_REFUSED && verdict == ACL_DENIED) {
        request->stamping = STAMPING_REFUSED;
        acl_write_refusal(slice_of(refusal), &request->reply);
    }
    gather_arrive(&request->gather);
}

static void check_rights(struct request *request)
{
    struct session *session = request->client->session;
    struct known_rights *known = pool_rights(session);
    for (struct write write = {0}; writes_next(request, &write);) {
        if (acl_cover(known, write.command, write.args))
            continue;
        struct acl_question question = {session_user(session), request->db, request->node,
                                        acl_words(write.command, write.args)};
        gather_expect(&request->gather);
        acl_ask(question, on_right, request);
        acl_learn_from(known, write.command, write.args);
    }
}

void forward_after_stamp(struct request *request)
{
    request_keep(request);
    request->answered = false;
    if (request->stamping == STAMPING_NONE) {
        become_ready(request);
        return;
    }
    request->stamping = STAMPING_AHEAD;
    request_move(request, REQUEST_CHECKING);
    gather_begin(&request->gather, on_all_rights);
    if (!pool_may_stamp(request->client->session))
        check_rights(request);
    gather_end(&request->gather);
}

/* Whether this is one master's part of a command that can be answered without it, as INFO can. */
bool forward_is_dispensable(const struct request *request)
{
    return request->finished && request->handling->cluster.reach == REACH_LIVE_MASTERS &&
           topology_node(NO_SLOT) != request->node;
}

static bool may_stamp_inline(const struct client *client)
{
    return client->pinning < PIN_NO_INLINE_STAMP && pool_may_stamp(client->session);
}

static bool needs_stamp_ahead(const struct request *request)
{
    return !may_stamp_inline(request->client) || writes_database(request) != request->db;
}

static void on_room_made(struct memory_claim *claim)
{
    struct request *request = CONTAINER_OF(claim, struct request, claim);
    if (request->client->state < CLIENT_STRANDED && needs_stamp_ahead(request))
        forward_after_stamp(request);
    else
        become_ready(request);
}

void forward_request(struct request *request)
{
    struct client *client = request->client;
    if (outage_is_on_at(request->node) && !dedicated_find(client, request->node) &&
        !forward_is_dispensable(request)) {
        forward_after_outage(request);
    } else if (request->stamping != STAMPING_NONE &&
               !stamp_memory_claim(&request->claim, request->node, request->frame.size, on_room_made)) {
        request_keep(request);
        request_move(request, REQUEST_STAMPING);
    } else if (request->stamping != STAMPING_NONE && needs_stamp_ahead(request)) {
        forward_after_stamp(request);
    } else if (client->unsent > 0 || client->state >= CLIENT_STRANDED) {
        request_keep(request);
        become_ready(request);
    } else {
        send_now(request);
    }
}

void forward_trailing(struct request *request)
{
    request_keep(request);
    request_move(request, REQUEST_TRAILING);
    client_wake(request->client);
}

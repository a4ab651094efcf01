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
 * A reply is passed on at once, unless it is a redirect, which sends the request on its way again, or the
 * stamp may have been lost meanwhile, which holds the reply until the stamp is made again. */
#include "relay/forward/forward.h"

#include "base/log.h"
#include "relay/core/memory.h"
#include "relay/forward/backpressure.h"
#include "relay/forward/outage.h"
#include "relay/forward/writes.h"
#include "relay/pool/dedicated.h"
#include "upstream/errors.h"
#include "upstream/topology.h"

#include <stdlib.h>

#define MULTI SLICE("*1\r\n$5\r\nMULTI\r\n")
/* With a word too many, EXEC is refused and discards the transaction, whatever the user's rights. */
#define ABORT SLICE("*2\r\n$4\r\nEXEC\r\n$3\r\nnot\r\n")
#define CLOSING SLICE("-ERR the connection is closing\r\n")

enum {
    MOST_RESTAMPS = 30,
    RESTAMP_AFTER_US = 100 * MILLISECOND_US,
    MOST_CONNECTS = 5,
};

static struct slice last_frame(struct slice frames)
{
    struct slice frame = frames;
    while (frame_next(&frames, &frame))
        continue;
    return frame;
}

/* Of a whole transaction, the reply to EXEC. */
static struct slice outcome_of(const struct request *request, struct slice reply)
{
    return request_is_whole_transaction(request) ? last_frame(reply) : reply;
}

/* Answers a request that did not run with this error. In a whole transaction it is the reply to EXEC. */
static void answer_unrun(struct request *request, struct slice error)
{
    struct buffer replies = {0};
    for (uint32_t i = 0; i < request->exchange.extra_replies; i++)
        resp_status(&replies, i == 0 ? "OK" : "QUEUED");
    buffer_append(&replies, error);
    buffer_free(&request->reply);
    request_take_reply(request, buffer_slice(&replies));
    buffer_free(&replies);
}

static void answer_unreachable(struct request *request, struct slice reason)
{
    struct buffer error = {0};
    request_cannot_reach(request, reason, &error);
    answer_unrun(request, buffer_slice(&error));
    buffer_free(&error);
}

/* Stamping */

static bool may_stamp_inline(const struct client *client)
{
    return client->pinning < PIN_NO_INLINE_STAMP && pool_may_stamp(client->session);
}

static int destination_of(const struct request *request)
{
    int db = key_specs_destination(&request->command->keys, request->args);
    return db == SAME_DATABASE ? request->db : db;
}

static void forget_source_stamp(struct stamp_ticket *ticket, const char *error)
{
    (void)error;
    stamp_release(ticket);
    free(ticket);
}

static void stamp_later_writes(struct request *request, struct write *write)
{
    while (writes_next(request, write))
        stamp_also(&request->stamp, request->slot, write->keys);
}

void forward_stamp_ahead(struct request *request, stamp_done done)
{
    struct write write = {0};
    int db = destination_of(request);
    writes_next(request, &write);
    /* MOVE also changes the database that it takes the key from, and takes a number there. */
    bool moves = db != request->db && strcmp(request->command->name, "move") == 0;
    if (moves)
        stamp_ahead(alloc_zeroed(sizeof(struct stamp_ticket)), request->db, request->slot, write.keys,
                    forget_source_stamp);
    (request->flags & HANDLING_WRITES_LATE ? stamp_ahead_of_block : stamp_ahead)(
        &request->stamp, db, request->slot, write.keys, done);
    if (moves)
        stamp_note_source(&request->stamp, request->db);
    stamp_later_writes(request, &write);
}

static void stamp_on(struct connection *connection, struct request *request)
{
    struct write write = {0};
    writes_next(request, &write);
    (request->flags & HANDLING_WRITES_LATE ? stamp_inline_of_block : stamp_inline)(
        &request->stamp, connection, request->db, request->slot, write.keys);
    stamp_later_writes(request, &write);
}

/* A server in one of these states runs scripts, but lets none of them write. */
static bool refuses_all_writes(const char *error)
{
    return strstr(error, "READONLY") || strstr(error, "MISCONF") || strstr(error, "NOREPLICAS");
}

bool forward_may_go_unstamped(const struct request *request, const char *error)
{
    bool has_no_database =
        strstr(error, "DB index is out of range") || strstr(error, "SELECT is not allowed");
    return has_no_database || (writes_are_uncertain(request) && refuses_all_writes(error));
}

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
        answer_unrun(request,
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
        commands.size -= last_frame(commands).size;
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
        stamp_on(connection, request);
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

static bool follow_redirect(struct request *request, struct slice replies);

/* Without a rehearsal, the reason stands in for Redis's reply. */
static void answer_refused(struct request *request)
{
    struct buffer reason = {0};
    struct slice cause;
    buffer_move(&reason, &request->reply);
    request_move(request, REQUEST_HANDLING);
    request->redirect.tries += MOST_REDIRECTS / 5; /* its stamp has tried about as often */
    if (connection_error_of(frame_text(buffer_slice(&reason)), &cause))
        answer_unreachable(request, cause);
    else if (!follow_redirect(request, buffer_slice(&reason)))
        answer_unrun(request, buffer_slice(&reason));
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
        answer_unrun(request, CLOSING);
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

/* Skips what a trailing request need not wait for: what is answered, and its like that are sent. */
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

static void stamp_then_send(struct request *request);

static void after_outage(struct request *request, struct slice error)
{
    if (error.size > 0)
        answer_unrun(request, error);
    else
        stamp_then_send(request);
}

/* It is checked and stamped afresh, since the server may be another one by then. */
static void wait_for_redis(struct request *request)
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
        wait_for_redis(request);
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
    if (error && !forward_may_go_unstamped(request, error))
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
    forward_stamp_ahead(request, on_stamped_ahead);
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

static void stamp_then_send(struct request *request)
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

/* A part that the whole can do without, as one master's INFO. */
static bool is_dispensable(const struct request *request)
{
    return request->finished && request->handling->cluster.reach == REACH_LIVE_MASTERS &&
           topology_node(NO_SLOT) != request->node;
}

static bool needs_stamp_ahead(const struct request *request)
{
    return !may_stamp_inline(request->client) || destination_of(request) != request->db;
}

static void on_room_made(struct memory_claim *claim)
{
    struct request *request = CONTAINER_OF(claim, struct request, claim);
    if (request->client->state < CLIENT_STRANDED && needs_stamp_ahead(request))
        stamp_then_send(request);
    else
        become_ready(request);
}

void forward_request(struct request *request)
{
    struct client *client = request->client;
    if (outage_is_on_at(request->node) && !dedicated_find(client, request->node) &&
        !is_dispensable(request)) {
        wait_for_redis(request);
    } else if (request->stamping != STAMPING_NONE &&
               !stamp_memory_claim(&request->claim, request->node, request->frame.size, on_room_made)) {
        request_keep(request);
        request_move(request, REQUEST_STAMPING);
    } else if (request->stamping != STAMPING_NONE && needs_stamp_ahead(request)) {
        stamp_then_send(request);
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

/* Stamping again */

static bool needs_restamp(struct request *request, struct slice reply)
{
    if (request->stamping == STAMPING_NONE)
        return false;
    /* A SELECT in the transaction failed, so the stamp went to the wrong database. */
    if (request->was_queued && request->db != request->client->session->db) {
        request->db = request->client->session->db;
        stamp_release(&request->stamp);
    }
    bool blocks = request->flags & HANDLING_BLOCKS;
    if (stamp_stands(&request->stamp, blocks))
        return false;
    if (request->reply_size > 0)
        return true;
    struct slice outcome = outcome_of(request, reply);
    if (!frame_is_error(outcome))
        return !(blocks && frame_is_null(outcome));
    /* A transaction that fails has run nothing, unless it was MULTI that Redis refused. */
    if (request_is_whole_transaction(request))
        return frame_is_error(reply);
    return writes_are_uncertain(request) && !slice_starts_with(reply, SLICE("-NOPERM"));
}

static void on_restamped(struct stamp_ticket *ticket, const char *error);

static void restamp(void *context)
{
    stamp_again(&((struct request *)context)->stamp, on_restamped);
}

static void on_restamped(struct stamp_ticket *ticket, const char *error)
{
    struct request *request = CONTAINER_OF(ticket, struct request, stamp);
    bool has_begun = request->reply_size > 0; /* the client has all but the end of the reply */
    struct slice outcome =
        error && !has_begun ? outcome_of(request, buffer_slice(&request->reply)) : SLICE("");
    if (error && !frame_is_error(outcome) && !forward_may_go_unstamped(request, error)) {
        if (++request->tries < MOST_RESTAMPS) {
            loop_after(RESTAMP_AFTER_US, restamp, request);
            return;
        }
        log_error("a write was applied but could not be stamped: %s", error);
        if (has_begun)
            client_close(request->client, "its write could not be stamped");
        request->reply.end -= outcome.size;
        resp_error(&request->reply, "ERR the write was applied, but lcnproxy could not stamp it (%s)", error);
    }
    struct buffer reply = {0};
    buffer_move(&reply, &request->reply);
    request_move(request, REQUEST_HANDLING);
    request_take_reply(request, buffer_slice(&reply));
    buffer_free(&reply);
}

static void on_first_stamp(struct stamp_ticket *ticket, const char *error)
{
    (void)error;
    if (stamp_stands(ticket, false))
        on_restamped(ticket, NULL);
    else
        stamp_again(ticket, on_restamped);
}

static void answer_once_stamped(struct request *request, struct slice reply)
{
    struct session *session = request->client->session;
    bool was_misjudged = request->stamping == STAMPING_INLINE ? stamp_failed(&request->stamp)
                                                              : slice_starts_with(reply, SLICE("-NOPERM"));
    if (was_misjudged && request->stamping != STAMPING_NONE && !session->trusted)
        acl_doubt(pool_rights(session));
    if (!needs_restamp(request, reply)) {
        request_take_reply(request, reply);
        return;
    }
    request_move(request, REQUEST_RESTAMPING);
    request->pooled = NULL;
    request->tries = 0;
    buffer_append(&request->reply, reply);
    if (request->stamp.batch)
        restamp(request);
    else
        forward_stamp_ahead(request, on_first_stamp);
}

/* Redirects */

static void on_redirected(struct redirect *redirect)
{
    struct request *request = CONTAINER_OF(redirect, struct request, redirect);
    request->node = redirect->node;
    request->asking = redirect->asking;
    stamp_then_send(request);
}

static void on_last_word(struct redirect *redirect, struct slice reply)
{
    struct request *request = CONTAINER_OF(redirect, struct request, redirect);
    request_move(request, REQUEST_HANDLING);
    request->pooled = NULL;
    client_wake(request->client);
    if (request_is_whole_transaction(request) || request->stamping == STAMPING_REFUSED)
        answer_unrun(request, reply);
    else
        answer_once_stamped(request, reply);
}

/* Redis redirects a transaction's commands as it queues them, and then refuses EXEC. */
static struct slice find_redirect(const struct request *request, struct slice replies)
{
    struct slice reply = replies;
    if (request_is_whole_transaction(request) && !frame_is_error(replies))
        while (frame_next(&replies, &reply) && redirect_kind_of(reply) == REDIRECT_NONE)
            continue;
    return redirect_kind_of(reply) == REDIRECT_NONE ? SLICE("") : reply;
}

static bool follow_redirect(struct request *request, struct slice replies)
{
    static const struct redirect_handlers handlers = {on_redirected, on_last_word, MOST_REDIRECTS};
    struct client *client = request->client;
    /* A transaction that was queued piece by piece moves as a whole: see transaction.c. */
    if (request->slot == NO_SLOT || request->reply_size > 0 || request->was_queued ||
        client_is_in_transaction(client))
        return false;
    struct slice reply = find_redirect(request, replies);
    if (reply.size == 0)
        return false;
    struct redirect *redirect = &request->redirect;
    *redirect =
        (struct redirect){request->node, request->slot, request->db, request->asking, redirect->tries};
    client->pipeline = PIPELINE_ALONE;
    request_move(request, REQUEST_PAUSED);
    if (request_is_whole_transaction(request)
            ? redirect_follow(redirect, &handlers, client, reply)
            : redirect_follow_command(redirect, &handlers, client, reply, request->command, request->args))
        return true;
    request_move(request, REQUEST_HANDLING);
    return false;
}

/* Receiving */

static void leave_connection(struct request *request)
{
    request_move(request, REQUEST_HANDLING);
    request->answered = true;
    if ((request->flags & HANDLING_FLUSHES) && !request->was_queued)
        stamp_note_flush_over();
}

static bool has_error(struct slice replies)
{
    for (struct slice reply; frame_next(&replies, &reply);)
        if (frame_is_error(reply))
            return true;
    return false;
}

/* The client gets Redis's objection if it had one, and else the reason that kept the write from running. */
static void take_rehearsal(struct request *request, struct slice replies)
{
    struct buffer reason = {0}, edited = {0};
    struct slice own = {replies.data, replies.size - last_frame(replies).size}, opening;
    bool ran = frame_is_error(replies); /* the user has just lost the right to MULTI */
    buffer_move(&reason, &request->reply);
    if (!request_is_whole_transaction(request)) {
        request->exchange.extra_replies = 0;
        frame_next(&own, &opening);
    }
    buffer_append(&edited, own);
    if (request_is_whole_transaction(request))
        resp_error(&edited, ran ? "ERR EXEC without MULTI"
                                : "EXECABORT Transaction discarded because of previous errors.");

    if (ran)
        answer_once_stamped(request, buffer_slice(&edited));
    else if (!has_error(own))
        answer_unrun(request, buffer_slice(&reason));
    else if (!follow_redirect(request, buffer_slice(&edited)))
        request_take_reply(request, buffer_slice(&edited));
    buffer_free(&reason);
    buffer_free(&edited);
}

static void on_reply(struct exchange *exchange, struct slice reply)
{
    struct request *request = CONTAINER_OF(exchange, struct request, exchange);
    struct client *client = request->client;
    struct pooled *pooled = request->pooled;
    leave_connection(request);
    memory_note_reply(client, request->reply_size + reply.size);
    if (request->reply_size > 0 && client->state == CLIENT_CLOSED)
        reply = CLOSING; /* a reply handler must not take the end for the whole */
    if (request->stamping == STAMPING_REFUSED)
        take_rehearsal(request, reply);
    else if (request->slot != NO_SLOT && follow_redirect(request, reply))
        return;
    else if (request->stamping != STAMPING_NONE)
        answer_once_stamped(request, reply);
    else
        request_take_reply(request, reply);
    backpressure_check(client, pooled);
}

static void on_piece(struct exchange *exchange, struct slice bytes)
{
    struct request *request = CONTAINER_OF(exchange, struct request, exchange);
    request->answered = true;
    request->reply_size += bytes.size;
    request_deliver(request, bytes);
    backpressure_check(request->client, request->pooled);
}

/* So large a reply is no error and no redirect. If it must wait for a stamp, holding back its end is enough.
 */
static bool on_outgrown(struct exchange *exchange, size_t size)
{
    struct request *request = CONTAINER_OF(exchange, struct request, exchange);
    return !request->on_reply || !memory_may_hold(request->client, size);
}

static bool refuses_sign_in(const struct connection_failure *failure)
{
    struct slice error = frame_text(failure->refusal);
    return slice_starts_with(error, SLICE("WRONGPASS")) || slice_starts_with(error, SLICE("NOAUTH"));
}

/* For a request that was never written. */
static bool may_try_again(struct request *request, const struct connection_failure *failure)
{
    if (failure->refusal.size == 0)
        return outage_has_time_for(request) && !is_dispensable(request) &&
               request->client->state < CLIENT_STRANDED;
    return (pools_make_room(failure->refusal) ||
            session_greets_otherwise(request_session(request), failure->refusal)) &&
           ++request->tries < MOST_CONNECTS;
}

static void answer_with_failure(struct request *request, const struct connection_failure *failure)
{
    struct buffer reply = {0};
    for (uint32_t i = 0; i <= request->exchange.extra_replies; i++)
        connection_failure_reply(failure, &reply);
    request_take_reply(request, buffer_slice(&reply));
    buffer_free(&reply);
}

static void on_failure(struct exchange *exchange, const struct connection_failure *failure)
{
    struct request *request = CONTAINER_OF(exchange, struct request, exchange);
    if (request->answered || request->was_queued)
        client_close(request->client, "its connection to Redis broke in the middle of a reply");
    leave_connection(request);
    buffer_free(&request->reply);
    if (request->stamping == STAMPING_REFUSED && !request_is_whole_transaction(request))
        exchange->extra_replies = 0;
    if (!failure->maybe_ran && may_try_again(request, failure)) {
        wait_for_redis(request);
    } else if (failure->refusal.size > 0) {
        /* A refused SELECT or HELLO is just the answer, if it was to bring a new connection into its session.
         */
        if (refuses_sign_in(failure) || ((request->flags & HANDLING_STATEFUL) && !request->session))
            client_wind_down(request->client, CLIENT_CLOSING);
        answer_with_failure(request, failure);
    } else if (is_dispensable(request)) {
        answer_with_failure(request, failure);
    } else if (failure->maybe_ran) {
        /* The client loses its connection without a word, as it would have lost its own to Redis. */
        request->silent = true;
        request_hang_up(request);
        answer_with_failure(request, failure);
    } else {
        answer_unreachable(request, slice_of(failure->reason));
    }
}

static const struct exchange_handlers handlers = {on_reply, on_failure, on_piece, on_outgrown};

struct request *forward_request_of(struct exchange *exchange)
{
    return exchange && exchange->handlers == &handlers ? CONTAINER_OF(exchange, struct request, exchange)
                                                       : NULL;
}

void forward_expect(struct request *request, struct pooled *pooled)
{
    struct connection *connection = pooled->connection;
    request_move(request, REQUEST_SENT);
    request->pooled = pooled;
    request->dedicated = pooled->holder != NULL;
    request->exchange.handlers = &handlers;
    /* A reply that may have to be edited, held back or followed as a redirect is awaited whole. */
    request->exchange.takes_pieces =
        !request->on_reply && request->stamping == STAMPING_NONE && !request->exchange.extra_replies;
    if (pooled->holder) {
        connection->is_blocking = request->flags & HANDLING_BLOCKS;
        connection->expects_pushes |= (request->flags & HANDLING_SUBSCRIPTION) != 0;
    }
    connection_expect(connection, &request->exchange);
}

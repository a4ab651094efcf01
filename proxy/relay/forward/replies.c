/* A reply is passed on at once, unless it is a redirect, which sends the request on its way again, or the
 * stamp may have been lost meanwhile, which holds the reply until the stamp is made again. For a client that
 * reads slowly, Redis is read more slowly too, where nobody else waits. */
#include "base/log.h"
#include "relay/core/client.h"
#include "relay/forward/forward.h"
#include "relay/forward/steps.h"
#include "relay/pool/dedicated.h"
#include "settings/settings.h"

enum {
    MOST_RESTAMPS = 30,
    RESTAMP_AFTER_US = 100 * MILLISECOND_US,
    MOST_CONNECTS = 5,
};

struct slice replies_last(struct slice frames)
{
    struct slice frame = frames;
    while (frame_next(&frames, &frame))
        continue;
    return frame;
}

/* Of a whole transaction, the reply to EXEC. */
static struct slice outcome_of(const struct request *request, struct slice reply)
{
    return request_is_whole_transaction(request) ? replies_last(reply) : reply;
}

/* Answers a request that did not run with this error. In a whole transaction it is the reply to EXEC. */
void replies_answer_unrun(struct request *request, struct slice error)
{
    struct buffer replies = {0};
    for (uint32_t i = 0; i < request->exchange.extra_replies; i++)
        resp_status(&replies, i == 0 ? "OK" : "QUEUED");
    buffer_append(&replies, error);
    buffer_free(&request->reply);
    request_take_reply(request, buffer_slice(&replies));
    buffer_free(&replies);
}

void replies_answer_unreachable(struct request *request, struct slice reason)
{
    struct buffer error = {0};
    request_cannot_reach(request, reason, &error);
    replies_answer_unrun(request, buffer_slice(&error));
    buffer_free(&error);
}

/* Slow readers */

static bool serves_only(const struct connection *connection, const struct client *client)
{
    for (struct exchange *exchange = connection->first; exchange; exchange = exchange->next) {
        const struct request *request = forward_request_of(exchange);
        if (request && request->client != client)
            return false;
    }
    return true;
}

void backpressure_check(struct client *client, struct pooled *from)
{
    size_t backlog = memory_backlog(client), limit = (size_t)settings->client_buffer_limit;
    if (backlog < OUTPUT_LOW)
        return;
    memory_check_total();
    if (from->holder && dedicated_is_listening(from)) {
        /* Redis would drop a subscriber that falls behind, and behind a paused connection it could not tell.
         */
        if (backlog > (size_t)settings->subscriber_buffer_limit)
            memory_drop(client, "subscriber-buffer-limit");
        return;
    }
    if (backlog < OUTPUT_HIGH && backlog < limit)
        return;
    /* Others' later commands take another connection, so that this one comes to carry only the slow client's.
     */
    pool_retire(from);
    struct connection *connection = from->connection;
    bool brings_more = from->holder || connection->first;
    if (stream_unsent(&client->stream) >= OUTPUT_LOW && brings_more && serves_only(connection, client)) {
        stream_pause(&connection->stream, true);
        client->throttled = true;
    } else if (backlog > limit && connection->first) {
        memory_drop(client, "client-buffer-limit");
    }
}

static void resume(struct connection *connection)
{
    if (connection->stream.paused)
        connection->active_us = loop_now_us();
    stream_pause(&connection->stream, false);
}

void backpressure_relieve(struct client *client)
{
    if (!client->throttled || stream_unsent(&client->stream) >= OUTPUT_LOW)
        return;
    client->throttled = false;
    for (struct request *request = client->queue; request; request = request->next)
        if (request->state == REQUEST_SENT)
            resume(request->pooled->connection);
    for (struct pooled *pooled = client->dedicated; pooled; pooled = pooled->next)
        resume(pooled->connection);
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
    if (error && !frame_is_error(outcome) && !writes_may_go_unstamped(request, error)) {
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
        writes_stamp_ahead(request, on_first_stamp);
}

/* Redirects */

static void on_redirected(struct redirect *redirect)
{
    struct request *request = CONTAINER_OF(redirect, struct request, redirect);
    request->node = redirect->node;
    request->asking = redirect->asking;
    forward_after_stamp(request);
}

static void on_last_word(struct redirect *redirect, struct slice reply)
{
    struct request *request = CONTAINER_OF(redirect, struct request, redirect);
    request_move(request, REQUEST_HANDLING);
    request->pooled = NULL;
    client_wake(request->client);
    if (request_is_whole_transaction(request) || request->stamping == STAMPING_REFUSED)
        replies_answer_unrun(request, reply);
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

bool replies_follow_redirect(struct request *request, struct slice replies)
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
    struct slice own = {replies.data, replies.size - replies_last(replies).size}, opening;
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
        replies_answer_unrun(request, buffer_slice(&reason));
    else if (!replies_follow_redirect(request, buffer_slice(&edited)))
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
        reply = CLOSING; /* the start was dropped, so this is no whole reply */
    if (request->stamping == STAMPING_REFUSED)
        take_rehearsal(request, reply);
    else if (request->slot != NO_SLOT && replies_follow_redirect(request, reply))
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
        return outage_has_time_for(request) && !forward_is_dispensable(request) &&
               request->client->state < CLIENT_STRANDED;
    return (pools_close_idle_after(failure->refusal) ||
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
        forward_after_outage(request);
    } else if (failure->refusal.size > 0) {
        /* A refused SELECT or HELLO is just the answer, if it was to bring a new connection into its session.
         */
        if (refuses_sign_in(failure) || ((request->flags & HANDLING_STATEFUL) && !request->session))
            client_wind_down(request->client, CLIENT_CLOSING);
        answer_with_failure(request, failure);
    } else if (forward_is_dispensable(request)) {
        answer_with_failure(request, failure);
    } else if (failure->maybe_ran) {
        /* The client loses its connection without a word, as it would have lost its own to Redis. */
        request->silent = true;
        request_hang_up(request);
        answer_with_failure(request, failure);
    } else {
        replies_answer_unreachable(request, slice_of(failure->reason));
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

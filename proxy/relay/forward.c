#include "relay/forward.h"

#include "relay/access.h"
#include "relay/cluster/route.h"
#include "relay/handling.h"
#include "relay/lease.h"
#include "relay/pacing.h"
#include "relay/restamp.h"
#include "relay/transaction.h"

#include <stdlib.h>

enum {
    LONGEST_WORD_TO_CHECK = 4096, /* a longer one is a value, and has no bearing on rights */
};

/* Replies */

static void leave_link(struct request *request)
{
    request->state = REQUEST_WORKING;
    request->answered = true;
    if ((request->flags & HANDLING_FLUSHES) && !request->was_queued)
        stamp_note_flush_over();
}

static void on_reply(struct exchange *exchange, struct slice reply)
{
    struct request *request = CONTAINER_OF(exchange, struct request, exchange);
    struct client *client = request->client;
    struct pool_link *link = request->link;
    leave_link(request);
    pacing_note_reply(client, request->reply_size + reply.size);
    if (request->reply_size > 0 && !client->stream.open)
        reply = SLICE("-ERR the connection is closing\r\n"); /* an edit must not take the end for the whole */
    if (topology_is_cluster() && request->reply_size == 0 && route_follow_redirect(request, reply))
        return;
    if (request->writes && restamp_is_needed(request, reply))
        restamp_then_answer(request, reply);
    else
        request_take_reply(request, reply);
    pacing_check_output(client, link);
}

static void on_piece(struct exchange *exchange, struct slice bytes)
{
    struct request *request = CONTAINER_OF(exchange, struct request, exchange);
    request->answered = true;
    request->reply_size += bytes.size;
    request_deliver(request, bytes);
    pacing_check_output(request->client, request->link);
}

/* So large a reply is no error and no redirect, and shows that the write has run. */
static bool on_outgrown(struct exchange *exchange, size_t size)
{
    struct request *request = CONTAINER_OF(exchange, struct request, exchange);
    if (request->edit || (request->writes && restamp_is_needed(request, SLICE(""))))
        return !pacing_may_hold(request->client, size);
    request->writes = false;
    return true;
}

static bool refuses_sign_in(const struct link_failure *failure)
{
    struct slice error = frame_text(failure->refusal);
    return slice_starts_with(error, SLICE("WRONGPASS")) || slice_starts_with(error, SLICE("NOAUTH"));
}

static void on_failure(struct exchange *exchange, const struct link_failure *failure)
{
    struct request *request = CONTAINER_OF(exchange, struct request, exchange);
    struct client *client = request->client;
    if (request->answered || request->was_queued)
        client_close(client, "its connection to Redis broke in the middle of a reply");
    else if (refuses_sign_in(failure) ||
             ((request->flags & HANDLING_STATEFUL) && !(request->pool && failure->refusal.size)))
        client_hang_up(client);
    /* A private link that closes takes its client's connection with it, without a word, as Redis would. */
    request->silent |= request->on_lease && failure->maybe_ran;
    leave_link(request);

    struct buffer reply = {0};
    for (uint32_t i = 0; i <= exchange->extra_replies; i++)
        link_failure_reply(failure, &reply);
    request_take_reply(request, buffer_slice(&reply));
    buffer_free(&reply);
}

static const struct exchange_handlers handlers = {on_reply, on_failure, on_piece, on_outgrown};

struct request *forward_request_of(struct exchange *exchange)
{
    return exchange && exchange->handlers == &handlers ? CONTAINER_OF(exchange, struct request, exchange)
                                                       : NULL;
}

/* Sending */

struct pool_link *forward_link_for(struct request *request)
{
    struct client *client = request->client;
    if (client->leases && lease_find(client, request->node))
        return lease_for(request);
    /* A later command must not overtake an earlier one by way of a newer link. */
    for (const struct request *earlier = request; earlier != client->queue;) {
        earlier = earlier->prev;
        if (earlier->state == REQUEST_SENT && earlier->node == request->node)
            return earlier->link;
    }
    if ((request->flags & HANDLING_PRIVATE) || client->pinned || !leases_are_optional())
        return lease_for(request);
    return pool_shared_link(request->pool ? request->pool : client->pool, request->node,
                            request->flags & HANDLING_SLOW ? SHARING_SLOW : SHARING_PROMPT);
}

void forward_expect(struct request *request, struct pool_link *link)
{
    request->state = REQUEST_SENT;
    request->link = link;
    request->on_lease = link->holder != NULL;
    request->exchange.handlers = &handlers;
    /* A reply that may have to be edited, held back or followed as a redirect is awaited whole. */
    request->exchange.takes_pieces = !request->edit && !request->writes && !request->exchange.extra_replies;
    if (link->holder) {
        link->link->patient = request->flags & HANDLING_BLOCKS;
        link->link->expects_pushes |= (request->flags & HANDLING_SUBSCRIPTION) != 0;
    }
    link_expect(link->link, &request->exchange);
}

/* Replies can no longer be told apart, so a command whose reply the proxy must see is refused. */
static void send_through_tunnel(struct request *request, struct link *link)
{
    link->tunnel = true;
    if (request->edit) {
        request->edit(request,
                      SLICE("-ERR lcnproxy cannot serve this command after SYNC or SCRIPT DEBUG\r\n"));
        return;
    }
    link_write(link, request->frame);
    request_finish(request);
}

static void send_now(struct request *request, struct args keys)
{
    struct pool_link *link = forward_link_for(request);
    if ((request->flags & HANDLING_TUNNELS) || link->link->tunnel) {
        send_through_tunnel(request, link->link);
        return;
    }
    if (keys.count > 0)
        stamp_ride(&request->stamp, link->link, request->db, request->slot, keys);
    if (request->flags & HANDLING_FLUSHES) {
        link_seal(link->link);
        stamp_note_flush_sent();
    }
    if (request->asking)
        link_send_ignored(link->link, SLICE("*1\r\n$6\r\nASKING\r\n"));
    forward_expect(request, link);
    link_write(link->link, request->frame);
}

void forward_held(struct client *client)
{
    struct request *request = client->queue;
    while (client->held > 0 && request->state != REQUEST_STAMPING) {
        if (request->state != REQUEST_HELD) {
            request = request->next;
            continue;
        }
        size_t queued = client->queued;
        client->held--;
        request->state = REQUEST_WORKING;
        if (client->stream.open && !client->lost_state) {
            send_now(request, request->writes && !request->stamped_ahead ? forward_written_keys(request)
                                                                         : (struct args){0});
        } else {
            request->silent = true;
            request_take_reply(request, SLICE("-ERR the connection is closing\r\n"));
        }
        /* If it is finished it may have been freed, with others. */
        if (client->queued != queued)
            request = client->queue;
    }
}

/* Stamping ahead */

struct args forward_written_keys(const struct request *request)
{
    return key_specs_find(&request->command->keys, request->args, KEYS_WRITTEN);
}

static void forget_source_stamp(struct stamp_ticket *ticket, const char *error)
{
    (void)error;
    stamp_release(ticket);
    free(ticket);
}

void forward_stamp_ahead(struct request *request, stamp_done done)
{
    int destination = key_specs_destination(&request->command->keys, request->args);
    bool elsewhere = destination != SAME_DATABASE && destination != request->db;
    /* MOVE also changes the database that it takes the key from, and takes a number there. */
    if (elsewhere && slice_is(slice_of(request->command->name), "move"))
        stamp_ahead(alloc_zeroed(sizeof(struct stamp_ticket)), request->db, request->slot,
                    forward_written_keys(request), forget_source_stamp);
    stamp_ahead(&request->stamp, elsewhere ? destination : request->db, request->slot,
                forward_written_keys(request), done);
}

static void let_go(struct request *request)
{
    request->state = REQUEST_HELD;
    client_wake(request->client);
}

/* A failed stamp does not stop the write, whose own error is the one that Redis would have given. */
static void on_stamped(struct stamp_ticket *ticket, const char *error)
{
    (void)error;
    let_go(CONTAINER_OF(ticket, struct request, stamp));
}

static void on_permission(void *context, enum access_verdict verdict, const char *refusal)
{
    (void)refusal;
    if (verdict == ACCESS_DENIED)
        let_go(context);
    else
        forward_stamp_ahead(context, on_stamped);
}

void forward_hold_back(struct request *request)
{
    request_keep(request);
    request->state = REQUEST_STAMPING;
    request->answered = false;
    request->client->held++;
}

void forward_release(struct request *request)
{
    struct pool *pool = request->client->pool;
    request->stamped_ahead = true;
    if (!request->writes) {
        let_go(request);
    } else if (pool->trusted) {
        forward_stamp_ahead(request, on_stamped);
    } else {
        /* A stamp lets a key be swept, so one must not come of a write that the user may not make. */
        struct words command = {0};
        for (size_t i = 0; i < request->args.count; i++)
            words_add(&command,
                      request->args.at[i].size > LONGEST_WORD_TO_CHECK ? SLICE("") : request->args.at[i]);
        access_ask(pool_user(pool), &command, on_permission, request);
    }
}

bool forward_may_ride(const struct client *client)
{
    return client->pool->may_stamp && !client->delicate;
}

bool forward_names_own_key(struct args keys)
{
    for (size_t i = 0; i < keys.count; i++)
        if (own_key_is(keys.at[i]))
            return true;
    return false;
}

void forward_request(struct request *request)
{
    struct client *client = request->client;
    struct args keys = request->writes ? forward_written_keys(request) : (struct args){0};
    client->has_written |= request->writes;
    request->writes = keys.count > 0;
    if (forward_names_own_key(keys)) {
        request_fail(request,
                     "ERR keys that start with '" OWN_PREFIX "' belong to lcnproxy and cannot be written");
    } else if (client->transaction.open && !(request->flags & HANDLING_IMMEDIATE)) {
        transaction_queue(request);
    } else if (request->writes &&
               (!forward_may_ride(client) ||
                key_specs_destination(&request->command->keys, request->args) != SAME_DATABASE)) {
        forward_hold_back(request);
        forward_release(request);
    } else if (client->held > 0 || client->lost_state || !client->stream.open) {
        forward_hold_back(request);
        let_go(request);
    } else {
        send_now(request, keys);
    }
}

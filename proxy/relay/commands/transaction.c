/* transaction.c: a transaction that arrives piece by piece, or holds a command that needs care.
 *
 * It takes a dedicated connection. Its commands are set aside as Redis queues them and are stamped before
 * EXEC, and each element of EXEC's reply is then the reply to one of them.
 *
 * In a Cluster, MULTI comes before any key, so it goes to the node of the client's WATCH, or else to its home
 * node. If the first command then has a key on another node, the transaction starts afresh there.
 *
 * Later commands may still reach the wrong node. Redis checks a command's words and the user's rights before
 * it redirects, so a redirect there counts as QUEUED. That node then refuses EXEC and has run nothing, and
 * the transaction is sent again where it belongs. A watch cannot be moved: a transaction that has one fails
 * as if the watched key had changed. */
#include "relay/commands/commands.h"

#include "relay/forward/forward.h"
#include "relay/pool/dedicated.h"
#include "upstream/topology.h"

#include <limits.h>
#include <stdlib.h>
#include <utlist.h>

#define MULTI SLICE("*1\r\n$5\r\nMULTI\r\n")
#define DISCARD SLICE("*1\r\n$7\r\nDISCARD\r\n")
#define ABORTED SLICE("-EXECABORT Transaction discarded because of previous errors.\r\n")

/* Where in a Cluster a transaction belongs. */
struct placement {
    int slot;
    bool crosses_slots;
    bool misplaced;         /* a part of it went to a node that does not serve that slot */
    struct buffer redirect; /* the last that such a node gave */
};

static void discard(struct request *request)
{
    /* Only a verb has anything to clean up; other reply handlers would take the command to have run. */
    if (request->script_done)
        request->on_reply(request, SLICE("-EXECABORT the transaction did not run\r\n"));
    else
        request_finish(request);
}

void transaction_forget(struct client *client)
{
    struct transaction transaction = client->transaction;
    client->transaction = (struct transaction){0};
    if (transaction.placement)
        buffer_free(&transaction.placement->redirect);
    free(transaction.placement);
    struct request *request, *next;
    DL_FOREACH_SAFE (transaction.queued, request, next)
        discard(request);
}

/* Call only on a reply that proves that Redis has ended the transaction and its watches. */
static void end(struct request *request)
{
    struct pooled *pooled = dedicated_find(request->client, request->node);
    if (pooled)
        pooled->dirt &= ~(unsigned)HANDLING_TRANSACTION;
    transaction_forget(request->client);
}

/* Notes the slot of a WATCH or of a queued command, and returns whether its reply is a redirect. */
static bool note_placement(const struct request *request, struct slice reply)
{
    struct placement **placement = &request->client->transaction.placement;
    bool is_redirect = redirect_kind_of(reply) != REDIRECT_NONE;
    if (request->slot != NO_SLOT && (is_redirect || !frame_is_error(reply))) {
        if (!*placement)
            *placement = alloc_zeroed(sizeof **placement);
        else
            (*placement)->crosses_slots |= (*placement)->slot != request->slot;
        (*placement)->slot = request->slot;
    }
    if (!is_redirect || !*placement)
        return false;
    (*placement)->misplaced = true;
    buffer_free(&(*placement)->redirect);
    buffer_append(&(*placement)->redirect, reply);
    return true;
}

static bool is_misplaced(const struct transaction *transaction)
{
    return transaction->placement && transaction->placement->misplaced;
}

/* Queueing */

static void on_queued(struct request *stand_in, struct slice reply)
{
    struct transaction *transaction = &stand_in->client->transaction;
    struct request *request = stand_in->context;
    bool is_verb = request->script_done != NULL;
    if (note_placement(stand_in, reply))
        reply = SLICE("+QUEUED\r\n");
    if (frame_is_error(reply)) {
        transaction->state = TRANSACTION_DOOMED;
        discard(request);
    } else {
        DL_APPEND(transaction->queued, request);
        transaction->length++;
    }
    if (is_verb && slice_starts_with(reply, SLICE("-NOPERM")))
        request_fail(stand_in, "NOPERM inside MULTI this command runs as a script of your user, which needs "
                               "+eval and access to ~__lcnproxy:* for it");
    else
        request_answer(stand_in, reply);
}

/* What the queued command may do to the connection counts from when it is sent. */
static unsigned flags_for_queueing(const struct request *request)
{
    return HANDLING_IMMEDIATE | (request->flags & HANDLING_DIRTIES);
}

static void queue(struct request *request)
{
    struct request *stand_in = request_set_aside(request);
    stand_in->context = request;
    stand_in->on_reply = on_queued;
    stand_in->flags = flags_for_queueing(request);
    stand_in->silent = request->silent;
    stand_in->frame = request->frame;
    stand_in->node = request->client->transaction.node;
    stand_in->slot = request->slot;
    request->was_queued = true;
    forward_request(stand_in);
}

static void send_step(struct request *parent, struct slice frame, unsigned flags, reply_handler on_reply,
                      bool asking)
{
    struct request *step = request_new_helper(parent, frame, on_reply);
    step->flags = HANDLING_DEDICATED | HANDLING_BRIEF | HANDLING_STATEFUL | flags;
    step->slot = NO_SLOT;
    step->started_us = parent->started_us;
    step->asking = asking;
    forward_request(step);
}

static void on_discarded(struct request *step, struct slice reply)
{
    struct pooled *pooled = dedicated_find(step->client, step->node);
    if (pooled && !frame_is_error(reply))
        pooled->dirt &= ~(unsigned)HANDLING_TRANSACTION;
    request_finish(step);
}

/* If the slot's node refuses MULTI, the transaction stays where it is until EXEC. */
static void on_opened_at_slot(struct request *step, struct slice reply)
{
    struct request *request = step->context;
    struct transaction *transaction = &request->client->transaction;
    request->node = transaction->node;
    if (!frame_is_error(reply)) {
        send_step(request, DISCARD, 0, on_discarded, false);
        request->node = transaction->node = step->node;
    }
    request_finish(step);
    queue(request);
}

/* The node of the request's slot, if the transaction is still empty and had better start there. */
static struct node *better_node(const struct request *request)
{
    const struct client *client = request->client;
    const struct transaction *transaction = &client->transaction;
    if (request->slot == NO_SLOT || request != client->queue || request->next || transaction->queued ||
        transaction->watching || transaction->state != TRANSACTION_OPEN)
        return NULL;
    struct node *owner = topology_node(request->slot);
    return owner != transaction->node && node_is_live(owner) && !outage_is_on_at(owner) ? owner : NULL;
}

void transaction_queue(struct request *request)
{
    request_keep(request);
    struct node *owner = better_node(request);
    if (!owner) {
        queue(request);
        return;
    }
    request->client->pipeline = PIPELINE_ALONE;
    request->node = owner;
    send_step(request, MULTI, HANDLING_TRANSACTION, on_opened_at_slot, false);
}

void transaction_on_multi(struct request *request, struct slice reply)
{
    if (!frame_is_error(reply)) {
        request->client->transaction.state = TRANSACTION_OPEN;
        request->client->transaction.node = request->node;
    }
    request_answer(request, reply);
}

static void note_watch(struct client *client, struct node *node)
{
    struct transaction *transaction = &client->transaction;
    /* Only one node's watches can guard the transaction, which must therefore fail. */
    struct pooled *earlier = transaction->node != node ? dedicated_find(client, transaction->node) : NULL;
    if (earlier) {
        connection_send_ignored(earlier->connection, SLICE("*1\r\n$7\r\nUNWATCH\r\n"));
        transaction->placement->misplaced = true;
    }
    transaction->watching = true;
    transaction->node = node;
}

void transaction_on_watch(struct request *request, struct slice reply)
{
    bool is_queued = client_is_in_transaction(request->client);
    if ((is_queued || !frame_is_error(reply)) && note_placement(request, reply))
        reply = SLICE("-ERR WATCH inside MULTI is not allowed\r\n");
    if (!frame_is_error(reply))
        note_watch(request->client, request->node);
    request_answer(request, reply);
}

void transaction_on_unwatch(struct request *request, struct slice reply)
{
    if (request->was_queued)
        request_answer(request, reply);
    else
        transaction_on_end(request, reply);
}

void transaction_on_end(struct request *request, struct slice reply)
{
    if (!frame_is_error(reply))
        end(request);
    request_answer(request, reply);
}

/* EXEC */

static void stamp_and_send(struct request *request, struct slice error);

/* Only the stamps have failed, and Redis still holds the transaction. */
static bool waits_for_redis(struct request *exec)
{
    struct buffer error = {0};
    struct slice reason;
    if (!connection_error_of(frame_text(buffer_slice(&exec->reply)), &reason))
        return false;
    bool may_wait = outage_has_time_for(exec) && exec->client->state == CLIENT_SERVING;
    if (!may_wait)
        request_cannot_reach(exec, reason, &error);
    buffer_free(&exec->reply);
    exec->client->transaction.state = TRANSACTION_OPEN;
    if (may_wait)
        outage_wait(exec, stamp_and_send);
    else
        request_answer(exec, buffer_slice(&error));
    buffer_free(&error);
    return true;
}

static void send_exec(struct gather *gather)
{
    struct request *exec = CONTAINER_OF(gather, struct request, gather);
    struct transaction *transaction = &exec->client->transaction;
    if (waits_for_redis(exec))
        return;
    struct pooled *pooled = dedicated_find(exec->client, exec->node);
    bool must_fail =
        transaction->state == TRANSACTION_REFUSED ||
        (transaction->state == TRANSACTION_OPEN && transaction->watching && is_misplaced(transaction));
    if (pooled && must_fail)
        connection_send_ignored(pooled->connection,
                                SLICE("*1\r\n$3\r\nGET\r\n")); /* so Redis refuses one too */
    forward_request(exec);
}

/* EXEC runs alone, so it is the head of the queue. */
static void on_stamped(struct stamp_ticket *ticket, const char *error)
{
    struct request *write = CONTAINER_OF(ticket, struct request, stamp), *exec = write->client->queue;
    struct transaction *transaction = &write->client->transaction;
    if (error && !writes_may_go_unstamped(write, error) && transaction->state == TRANSACTION_OPEN) {
        transaction->state = TRANSACTION_REFUSED;
        struct slice reason;
        if (connection_error_of(slice_of(error), &reason))
            resp_error(&exec->reply, "%s", error);
        else
            resp_error(&exec->reply,
                       "EXECABORT Transaction discarded because lcnproxy could not stamp it (%s)", error);
    }
    gather_arrive(&exec->gather);
}

static void stamp_queued_writes(struct request *exec)
{
    int64_t db = exec->db, selected;
    struct request *request;
    DL_FOREACH (exec->client->transaction.queued, request) {
        request->db = (int)db;
        if (request_use_observer)
            request_use_observer(request->client, request->db, request->command, request->args);
        exec->flags |= request->flags & HANDLING_FLUSHES;
        if (strcmp(request->command->name, "select") == 0 &&
            slice_to_integer(request->args.at[1], &selected) && selected >= 0 && selected <= INT_MAX)
            db = selected;
        if (request->stamping != STAMPING_NONE) {
            request->stamping = STAMPING_AHEAD;
            stamp_release(&request->stamp); /* of an earlier try */
            gather_expect(&exec->gather);
            writes_stamp_ahead(request, on_stamped);
        }
    }
}

static void stamp_and_send(struct request *request, struct slice error)
{
    const struct transaction *transaction = &request->client->transaction;
    if (error.size > 0) {
        request_answer(request, error);
        return;
    }
    gather_begin(&request->gather, send_exec);
    if (transaction->state == TRANSACTION_OPEN && request->args.count == 1 &&
        !(transaction->watching && is_misplaced(transaction)))
        stamp_queued_writes(request);
    gather_end(&request->gather);
}

void transaction_start_exec(struct request *request)
{
    assert(request == request->client->queue);
    request->exchange.opens_array = client_is_in_transaction(request->client);
    stamp_and_send(request, SLICE(""));
}

/* Sending it again, to the node of its slot */

static void give_up(struct request *exec, struct slice reply)
{
    transaction_forget(exec->client);
    request_answer(exec, reply);
}

static void on_queued_again(struct request *step, struct slice reply)
{
    if (!note_placement(step, reply) && frame_is_error(reply))
        step->client->transaction.state = TRANSACTION_DOOMED;
    request_finish(step);
}

/* Awaited, since without their MULTI the commands would run one by one. */
static void on_opened(struct request *step, struct slice reply)
{
    struct request *exec = step->context, *queued;
    request_finish(step);
    if (frame_is_error(reply)) {
        give_up(exec, reply);
        return;
    }
    DL_FOREACH (exec->client->transaction.queued, queued)
        send_step(exec, queued->frame, flags_for_queueing(queued), on_queued_again, false);
    forward_request(exec);
}

static void open_again(struct redirect *redirect)
{
    struct request *exec = CONTAINER_OF(redirect, struct request, redirect);
    struct transaction *transaction = &exec->client->transaction;
    transaction->placement->misplaced = false;
    exec->node = transaction->node = redirect->node;
    exec->answered = false;
    /* An ASKING before MULTI holds until EXEC. */
    send_step(exec, MULTI, HANDLING_TRANSACTION, on_opened, redirect->asking);
}

static void on_last_word(struct redirect *redirect, struct slice reply)
{
    give_up(CONTAINER_OF(redirect, struct request, redirect), reply);
}

static void follow_slot(struct request *exec, const struct placement *placement)
{
    static const struct redirect_handlers handlers = {open_again, on_last_word, MOST_REDIRECTS};
    struct redirect *redirect = &exec->redirect;
    struct node *owner = topology_node(placement->slot);
    *redirect = (struct redirect){exec->node, placement->slot, exec->db, redirect->asking, redirect->tries};
    /* A node that was never thought to own the slot has nothing to teach about it. */
    if (exec->node != owner && redirect->tries == 0) {
        *redirect = (struct redirect){owner, placement->slot, exec->db, false, 1};
        open_again(redirect);
    } else if (!redirect_follow(redirect, &handlers, NULL, buffer_slice(&placement->redirect))) {
        give_up(exec, SLICE("-TRYAGAIN the transaction's slot is being moved or is not served\r\n"));
    }
}

/* Returns true if EXEC failed for being on the wrong node. It is then sent again, or answered otherwise. */
static bool failed_for_its_place(struct request *exec, struct slice reply)
{
    const struct transaction *transaction = &exec->client->transaction;
    bool is_faulty = transaction->state != TRANSACTION_OPEN;
    if (!note_placement(exec, reply) && !(is_misplaced(transaction) && !is_faulty && exec->args.count == 1 &&
                                          slice_starts_with(reply, SLICE("-EXECABORT"))))
        return false;
    if (is_faulty)
        give_up(exec, ABORTED);
    else if (transaction->placement->crosses_slots)
        give_up(exec, SLICE("-CROSSSLOT Keys in request don't hash to the same slot\r\n"));
    else if (transaction->watching)
        give_up(exec, exec->protocol == 3 ? SLICE("_\r\n") : SLICE("*-1\r\n"));
    else
        follow_slot(exec, transaction->placement);
    return true;
}

static void expect_elements(struct request *exec, size_t count)
{
    struct client *client = exec->client;
    struct request *queued = client->transaction.queued, *request, *next;
    client->transaction.queued = NULL;
    DL_FOREACH_SAFE (queued, request, next) {
        request_requeue(request);
        request->silent = exec->silent;
        request->node = exec->node;
        forward_expect(request, exec->pooled);
        count--;
    }
    if (count != 0)
        connection_close(exec->pooled->connection, "a transaction's reply does not match its commands");
}

void transaction_on_exec(struct request *exec, struct slice reply)
{
    struct client *client = exec->client;
    struct buffer reason = {0};
    struct slice elements;
    size_t count;
    bool was_open = client_is_in_transaction(client);
    buffer_move(&reason, &exec->reply);
    if (was_open || slice_starts_with(reply, SLICE("-EXECABORT"))) {
        struct pooled *pooled = dedicated_find(client, exec->node);
        if (pooled && exec->answered)
            pooled->dirt &= ~(unsigned)HANDLING_TRANSACTION;
        if (was_open && failed_for_its_place(exec, reply)) {
            buffer_free(&reason);
            return;
        }
        if (was_open && frame_open(reply, &elements, &count))
            expect_elements(exec, count);
        transaction_forget(client);
    }
    request_answer(exec,
                   buffer_size(&reason) > 0 && slice_equal(reply, ABORTED) ? buffer_slice(&reason) : reply);
    buffer_free(&reason);
}

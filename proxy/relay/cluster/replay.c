#include "relay/cluster/replay.h"

#include "relay/cluster/route.h"
#include "relay/commands/transaction.h"
#include "relay/forward.h"
#include "relay/handling.h"
#include "upstream/topology.h"

#include <utlist.h>

static void note_slot(struct placement *placement, int slot)
{
    if (slot == NO_SLOT)
        return;
    placement->crosses_slots |= placement->has_slot && placement->slot != slot;
    placement->has_slot = true;
    placement->slot = slot;
}

bool replay_note_reply(const struct request *request, struct slice reply)
{
    struct placement *placement = &request->client->transaction.placement;
    bool is_redirect = frame_is_error(reply) && topology_is_redirect(frame_text(reply));
    if (is_redirect || !frame_is_error(reply))
        note_slot(placement, request->slot);
    if (!is_redirect)
        return false;
    /* A node that was never thought to own the slot has nothing to teach the topology. */
    struct node *to, *owner = placement->has_slot ? topology_node(placement->slot) : request->node;
    enum redirect_kind kind = REDIRECT_MOVED;
    if (request->node == owner || request->node == placement->importer)
        kind = topology_redirect(request->node, frame_text(reply), &to);
    placement->misplaced = true;
    placement->must_wait |= kind == REDIRECT_LATER;
    placement->next_importer = kind == REDIRECT_ASK ? to : NULL;
    return true;
}

static void give_up(struct request *exec, struct slice reply)
{
    transaction_forget(exec->client);
    request_answer(exec, reply);
}

static void on_queued_again(struct request *step, struct slice reply)
{
    if (!replay_note_reply(step, reply) && frame_is_error(reply))
        step->client->transaction.doomed = true;
    request_finish(step);
}

static void send_step(struct request *exec, struct slice frame, request_edit edit, bool asking)
{
    struct request *step = request_new_helper(exec, frame, edit);
    step->flags = HANDLING_PRIVATE | HANDLING_BRIEF | HANDLING_STATEFUL | HANDLING_IMMEDIATE;
    step->asking = asking;
    forward_request(step);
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
        send_step(exec, queued->frame, on_queued_again, false);
    forward_request(exec);
}

static void open_again(void *context)
{
    struct request *exec = context;
    struct transaction *transaction = &exec->client->transaction;
    struct placement *placement = &transaction->placement;
    struct node *importer = placement->must_wait ? NULL : placement->next_importer;
    *placement = (struct placement){.has_slot = true, .slot = placement->slot, .importer = importer};
    exec->node = transaction->node = importer ? importer : topology_node(placement->slot);
    exec->answered = false;
    /* An ASKING before MULTI holds until EXEC. */
    send_step(exec, SLICE("*1\r\n$5\r\nMULTI\r\n"), on_opened, importer != NULL);
}

bool replay_if_misplaced(struct request *exec, struct slice reply)
{
    const struct transaction *transaction = &exec->client->transaction;
    const struct placement *placement = &transaction->placement;
    bool is_redirect = replay_note_reply(exec, reply);
    bool is_faulty = transaction->doomed || transaction->refused;
    bool is_aborted = placement->misplaced && !is_faulty && exec->args.count == 1 &&
                      slice_starts_with(reply, SLICE("-EXECABORT"));
    if (!is_redirect && !is_aborted)
        return false;
    if (is_faulty)
        give_up(exec, SLICE("-EXECABORT Transaction discarded because of previous errors.\r\n"));
    else if (placement->crosses_slots)
        give_up(exec, SLICE("-CROSSSLOT Keys in request don't hash to the same slot\r\n"));
    else if (transaction->watching)
        give_up(exec, exec->protocol == 3 ? SLICE("_\r\n") : SLICE("*-1\r\n"));
    else if (!placement->has_slot || route_gives_up(exec))
        give_up(exec, SLICE("-TRYAGAIN the transaction's slot is being moved or is not served\r\n"));
    else if (placement->must_wait || (!placement->next_importer && route_is_wandering(exec)))
        route_try_later(open_again, exec);
    else
        open_again(exec);
    return true;
}

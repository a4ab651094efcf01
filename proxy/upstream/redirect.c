/* Each redirect that is being followed is a detour. Those of one sequence, such as one client's, wait in a
 * queue, so that their commands are sent again in order. A redirect that Redis wrote is followed at once or
 * after a pause. If a script may have written it, the node is first sent an EXISTS of the same keys, which
 * Redis redirects by the same rules and which changes nothing. */
#include "upstream/redirect.h"

#include "base/loop.h"
#include "base/metrics.h"
#include "resp/reply_framer.h"
#include "upstream/control.h"

#include <stdlib.h>
#include <utlist.h>

enum {
    HASTY_TRIES = 4, /* nodes that still disagree after these need time */
    PAUSE_US = 20 * MILLISECOND_US,
};

struct refusal {
    enum redirect_kind kind;
    int slot;          /* this and the next two are for MOVED and ASK */
    struct slice host; /* empty for the refusing node's own */
    int64_t port;
};

struct detour {
    struct redirect *redirect;
    const struct redirect_handlers *handlers;
    struct node *importer; /* where an ASK points */
    struct buffer reply;   /* what the owner is answered; empty if the command goes again */
    struct words exists;   /* the question about a script's keys */
    int64_t waiting_since_us;
    bool ready;
    struct queue *queue;
    struct detour *prev, *next;
};

struct queue {
    const void *sequence;
    struct detour *detours;
    bool releasing;
    UT_hash_handle hh;
};

static struct queue *queues;

/* Reading refusals */

/* Reads "slot host:port", where an IPv6 host has no brackets. */
static struct refusal read_target(enum redirect_kind kind, struct slice text)
{
    struct slice number;
    int64_t slot, port;
    if (!slice_split(&text, ' ', &number) || !slice_to_integer(number, &slot) || !slot_is_valid(slot))
        return (struct refusal){0};
    const char *colon = memrchr(text.data, ':', text.size);
    struct slice host = {text.data, colon ? (size_t)(colon - text.data) : 0};
    if (!colon || !slice_to_integer(slice_from(text, host.size + 1), &port))
        return (struct refusal){0};
    return (struct refusal){kind, (int)slot, host, port};
}

static struct refusal read_refusal(struct slice error)
{
    /* Redis marks an error that was raised inside a script, which may have written by then. */
    if (!topology_is_cluster() || slice_contains(error, SLICE(" script: ")))
        return (struct refusal){0};
    if (slice_starts_with(error, SLICE("MOVED ")))
        return read_target(REDIRECT_MOVED, slice_from(error, strlen("MOVED ")));
    if (slice_starts_with(error, SLICE("ASK ")))
        return read_target(REDIRECT_ASK, slice_from(error, strlen("ASK ")));
    bool later =
        slice_starts_with(error, SLICE("TRYAGAIN ")) || slice_starts_with(error, SLICE("CLUSTERDOWN "));
    return (struct refusal){.kind = later ? REDIRECT_LATER : REDIRECT_NONE};
}

static struct refusal refusal_in(struct slice reply)
{
    return frame_is_error(reply) ? read_refusal(frame_text(reply)) : (struct refusal){0};
}

enum redirect_kind redirect_kind_of(struct slice reply)
{
    return refusal_in(reply).kind;
}

bool redirect_is_refusal(const redisReply *reply)
{
    return value_is_error(reply) && read_refusal(value_bytes(reply)).kind != REDIRECT_NONE;
}

/* Keeping the order */

static struct detour *begin(struct redirect *redirect, const struct redirect_handlers *handlers,
                            const void *sequence)
{
    struct detour *detour = alloc_zeroed(sizeof *detour);
    *detour = (struct detour){.redirect = redirect, .handlers = handlers};
    if (!sequence)
        return detour;
    HASH_FIND_PTR(queues, &sequence, detour->queue);
    if (!detour->queue) {
        detour->queue = alloc_zeroed(sizeof *detour->queue);
        detour->queue->sequence = sequence;
        HASH_ADD_PTR(queues, sequence, detour->queue);
    }
    DL_APPEND(detour->queue->detours, detour);
    return detour;
}

static void end(struct detour *detour)
{
    struct redirect *redirect = detour->redirect;
    if (buffer_size(&detour->reply) > 0) {
        detour->handlers->answer(redirect, buffer_slice(&detour->reply));
    } else {
        redirect->asking = detour->importer != NULL;
        redirect->node = detour->importer ? detour->importer : topology_node(redirect->slot);
        detour->handlers->resend(redirect);
    }
    buffer_free(&detour->reply);
    words_free(&detour->exists);
    free(detour);
}

static void release(void *context)
{
    struct detour *detour = context;
    struct queue *queue = detour->queue;
    detour->ready = true;
    if (!queue)
        end(detour);
    if (!queue || queue->releasing)
        return;
    queue->releasing = true;
    while ((detour = queue->detours) && detour->ready) {
        DL_DELETE(queue->detours, detour);
        end(detour);
    }
    queue->releasing = false;
    if (!queue->detours) {
        HASH_DEL(queues, queue);
        free(queue);
    }
}

/* Following what Redis said */

static void ask_about_keys(struct detour *detour, struct control_call call, control_done done)
{
    call.db = detour->redirect->db;
    call.probe = true;
    words_add_all(&call.words, &detour->exists);
    control_send(&call, done, detour);
}

static void on_served_again(void *context, const redisReply *reply)
{
    (void)reply;
    struct detour *detour = context;
    detour->redirect->tries += (int)((clock_now_us() - detour->waiting_since_us) / PAUSE_US);
    loop_after(PAUSE_US, release, detour);
}

/* A refusal that ends before the node is asked about it looks like the script's own reply. So a script is not
 * sent again and again while it is refused: its EXISTS is, until that is served. */
static void pause_detour(struct detour *detour)
{
    if (detour->exists.count == 0) {
        loop_after(PAUSE_US, release, detour);
        return;
    }
    detour->waiting_since_us = clock_now_us();
    ask_about_keys(detour, (struct control_call){.slot = detour->redirect->slot, .follow_ask = true},
                   on_served_again);
}

static void give_up(struct detour *detour, struct refusal refusal, struct slice error)
{
    if (refusal.kind == REDIRECT_LATER)
        resp_error(&detour->reply, "%.*s", (int)error.size, error.data);
    else
        resp_error(&detour->reply, "TRYAGAIN the slot is being moved");
    release(detour);
}

static void follow(struct detour *detour, struct refusal refusal, struct slice error)
{
    struct redirect *redirect = detour->redirect;
    struct node *named = NULL;
    topology_doubt();
    if (refusal.kind != REDIRECT_LATER) {
        stats.cluster_redirects++;
        redirect->slot = refusal.slot;
        named = topology_named_node(redirect->node, refusal.host, refusal.port);
    }
    /* Only the node that was thought to own the slot knows better than the proxy where it went. */
    if (named && refusal.kind == REDIRECT_MOVED && redirect->node == topology_node(refusal.slot))
        topology_set_owner(refusal.slot, named);
    detour->importer = refusal.kind == REDIRECT_ASK ? named : NULL;

    if (++redirect->tries > detour->handlers->most_tries)
        give_up(detour, refusal, error);
    else if (named && (detour->importer || redirect->tries <= HASTY_TRIES))
        release(detour);
    else
        pause_detour(detour);
}

bool redirect_follow(struct redirect *redirect, const struct redirect_handlers *handlers,
                     const void *sequence, struct slice reply)
{
    struct refusal refusal = refusal_in(reply);
    if (refusal.kind != REDIRECT_NONE)
        follow(begin(redirect, handlers, sequence), refusal, frame_text(reply));
    return refusal.kind != REDIRECT_NONE;
}

/* Checking what a script may have said */

static bool could_be_from_redis(struct slice reply, struct args keys)
{
    struct refusal refusal = refusal_in(reply);
    if (keys.count == 0)
        return false;
    if (refusal.kind != REDIRECT_LATER)
        return refusal.slot == slot_of_key(keys.at[0]);
    if (slice_equal(reply, SLICE("-TRYAGAIN Multiple keys request during rehashing of slot\r\n")))
        return keys.count > 1;
    return slice_equal(reply, SLICE("-CLUSTERDOWN The cluster is down\r\n")) ||
           slice_equal(reply, SLICE("-CLUSTERDOWN Hash slot not served\r\n"));
}

/* A migration may have gone on meanwhile, from TRYAGAIN to ASK to MOVED, but not back. */
static bool bears_out(struct slice claim, struct slice answer)
{
    struct refusal claimed = read_refusal(claim), found = read_refusal(answer);
    if (slice_equal(claim, answer))
        return true;
    if (found.kind != REDIRECT_MOVED && found.kind != REDIRECT_ASK)
        return false;
    if (claimed.kind == REDIRECT_LATER)
        return slice_starts_with(claim, SLICE("TRYAGAIN "));
    return found.kind == REDIRECT_MOVED &&
           (claimed.kind == REDIRECT_MOVED ||
            (slice_equal(claimed.host, found.host) && claimed.port == found.port));
}

static void on_node_asked(void *context, const redisReply *reply)
{
    struct detour *detour = context;
    struct slice answer = value_bytes(reply), claim = buffer_slice(&detour->reply);
    if (value_is_error(reply) && bears_out(frame_text(claim), answer)) {
        buffer_free(&detour->reply);
        follow(detour, read_refusal(answer), answer);
        return;
    }
    /* The reply may be Redis's after all, and must not send the client to a node. */
    if (value_is_error(reply) && redirect_kind_of(claim) != REDIRECT_LATER) {
        buffer_free(&detour->reply);
        resp_error(&detour->reply, "ERR lcnproxy cannot tell whether Redis redirected the command or the "
                                   "command's own reply reads like a redirect; it may have run");
    }
    release(detour);
}

bool redirect_follow_command(struct redirect *redirect, const struct redirect_handlers *handlers,
                             const void *sequence, struct slice reply, const struct command *command,
                             struct args args)
{
    if (redirect_kind_of(reply) == REDIRECT_NONE)
        return false;
    if (command && strcmp(command->name, "debug") == 0) /* DEBUG ERROR answers with any text */
        return false;
    struct args keys = {0};
    if (command && command_accepts(command, args.count))
        keys = key_specs_find(&command->keys, args, KEYS_ALL);
    /* A module's command may have keys that its specs do not show, and then there is nothing to ask about. */
    unsigned flags = command ? command->flags : 0;
    if (!(flags & COMMAND_RUNS_CODE) && !(flags & COMMAND_MODULE && keys.count > 0))
        return redirect_follow(redirect, handlers, sequence, reply);
    if (!could_be_from_redis(reply, keys))
        return false;

    struct detour *detour = begin(redirect, handlers, sequence);
    buffer_append(&detour->reply, reply);
    redirect->slot = slot_of_key(keys.at[0]);
    words_add_text(&detour->exists, "EXISTS");
    for (size_t i = 0; i < keys.count; i++)
        words_add(&detour->exists, keys.at[i]);
    ask_about_keys(detour, (struct control_call){.node = redirect->node, .asking = redirect->asking},
                   on_node_asked);
    return true;
}

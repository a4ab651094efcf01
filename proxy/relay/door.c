#include "relay/door.h"

#include "net/peer.h"
#include "upstream/facts.h"
#include "upstream/topology.h"

#include <stdlib.h>
#include <utlist.h>

#define RESET SLICE("*1\r\n$5\r\nRESET\r\n")

struct question {
    struct buffer command;
    bool as_stranger;
    struct buffer askers; /* struct request * */
    struct question *prev, *next;
};

static struct question *waiting;
static struct question *current; /* it was sent, so whoever asks now needs a later answer */
static struct link *door;
static struct exchange exchange;
static bool is_local;

static void ask_next(struct chore *chore);
static struct chore asking = {.run = ask_next};

static void answer(struct slice reply)
{
    struct question *question = current;
    current = NULL;
    struct request **askers = (struct request **)(void *)question->askers.block;
    for (size_t i = 0; i < buffer_size(&question->askers) / sizeof(struct request *); i++)
        askers[i]->edit(askers[i], reply);
    buffer_free(&question->askers);
    buffer_free(&question->command);
    free(question);
    loop_defer(&asking, PHASE_WORK);
}

static void on_reply(struct exchange *unused, struct slice reply)
{
    (void)unused;
    is_local = peer_sees_local_client(door->stream.fd);
    answer(reply);
}

static void on_failure(struct exchange *unused, const struct link_failure *failure)
{
    (void)unused;
    struct buffer reply = {0};
    link_failure_reply(&(struct link_failure){.reason = failure->reason}, &reply);
    answer(buffer_slice(&reply));
    buffer_free(&reply);
}

static void send_question(void)
{
    static const struct exchange_handlers handlers = {.replied = on_reply, .failed = on_failure};
    exchange = (struct exchange){.handlers = &handlers};
    link_send(door, &exchange, buffer_slice(&current->command));
}

/* Redis 8.8 does not answer a failed sign-in that is pipelined behind another reply, so RESET is awaited. */
static void on_reset(struct exchange *unused, struct slice reply)
{
    if (frame_is_error(reply))
        on_reply(unused, reply);
    else
        send_question();
}

static void on_closed(struct link *link, const struct link_failure *failure)
{
    (void)link, (void)failure;
    door = NULL;
}

static void refuse_current(void)
{
    struct buffer reply = {0};
    resp_error(&reply, "%s", facts.problem);
    answer(buffer_slice(&reply));
    buffer_free(&reply);
}

static void ask_next(struct chore *chore)
{
    static const struct link_handlers link_handlers = {.closed = on_closed};
    static const struct exchange_handlers reset_handlers = {.replied = on_reset, .failed = on_failure};
    (void)chore;
    if (current || !waiting || (!facts.known && !facts.problem[0]))
        return;
    current = waiting;
    DL_DELETE(waiting, current);
    if (!facts.known) {
        refuse_current();
        return;
    }
    if (door && (door->first || door->node != topology_node(NO_SLOT)))
        link_close(door, "a question needs an idle connection to the home node");
    if (!door)
        door = link_open(topology_node(NO_SLOT), &(struct buffer){0}, &link_handlers, NULL);
    exchange = (struct exchange){.handlers = &reset_handlers};
    if (current->as_stranger)
        link_send(door, &exchange, RESET);
    else
        send_question();
}

void door_ask(struct request *request, struct slice command, bool as_stranger)
{
    /* The oldest questions are the likeliest to be common ones, and the search stays short. */
    struct question *question = waiting;
    for (int left = 16; question; question = --left ? question->next : NULL)
        if (question->as_stranger == as_stranger && slice_equal(buffer_slice(&question->command), command))
            break;
    if (!question) {
        question = alloc_zeroed(sizeof *question);
        question->as_stranger = as_stranger;
        buffer_append(&question->command, command);
        DL_APPEND(waiting, question);
    }
    buffer_append(&question->askers, (struct slice){(const char *)&request, sizeof(struct request *)});
    loop_defer(&asking, PHASE_WORK);
}

bool door_is_local(void)
{
    return is_local;
}

static void on_look(void)
{
    loop_defer(&asking, PHASE_WORK);
}

void door_start(void)
{
    facts_on_look(on_look);
}

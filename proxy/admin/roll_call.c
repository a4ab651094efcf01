#include "admin/roll_call.h"

#include "base/loop.h"
#include "settings/settings.h"
#include "upstream/control.h"
#include "upstream/facts.h"

enum {
    FIRST_TASK_SLOT = 128, /* of a Cluster; the stored format fixes it */
    ASK_EVERY_US = 250 * MILLISECOND_US,
    PATIENCE_US = 2500 * MILLISECOND_US, /* two health checks, and time to reconnect */
};

/* The first letter says that it is a list. */
#define MADE_UP_QUEUE "l" OWN_PREFIX "roll-call"

static struct script roll_call_script = {.source =
#include "admin/roll_call.lua.h"
};

static roll_call_done on_done;
static int64_t ends_at_us; /* 0 until the queue is listed */
static bool is_listed;

static void send_call(bool listing, control_done done)
{
    struct control_call call = {.script = &roll_call_script,
                                .slot = topology_is_cluster() ? FIRST_TASK_SLOT : NO_SLOT};
    control_call_add_own_key(&call, OWN_WATCHED);
    words_add_text(&call.words, MADE_UP_QUEUE);
    words_add_integer(&call.words, listing);
    control_send(&call, done, NULL);
}

static void ask(void *context);

static void on_reply(void *context, const redisReply *reply)
{
    if (value_is_error(reply)) {
        on_done(false, reply->str);
        return;
    }
    bool answered = ends_at_us != 0 && value_integer(reply) == 0;
    if (ends_at_us == 0)
        ends_at_us = clock_now_us() + PATIENCE_US;
    if (answered || !is_listed)
        on_done(answered, NULL);
    else
        loop_after(ASK_EVERY_US, ask, context);
}

/* If this lists the queue again after an answer, the proxy that answered strikes it off again. */
static void ask(void *context)
{
    (void)context;
    is_listed = ends_at_us == 0 || clock_now_us() < ends_at_us;
    send_call(is_listed, on_reply);
}

void roll_call_take(roll_call_done done)
{
    on_done = done;
    ask(NULL);
}

static void answer(void)
{
    if (!settings->timeout_dispatch && facts.reachable && !facts.is_replica)
        send_call(false, NULL);
}

void roll_call_attend(void)
{
    facts_on_check(answer);
}

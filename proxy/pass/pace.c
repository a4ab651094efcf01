#include "pass/pace.h"

#include "base/loop.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    LONGEST_PAUSE_US = 2 * SECOND_US, /* a call that Redis kept waiting must not hold a pass up for minutes */
    MOST_CREDIT_US = 30 * MILLISECOND_US, /* of waiting that was not owed: round trips and late timers */
    SOCKET_US = 30, /* Redis's reading and writing, which the two TIMEs do not enclose */

    STEP_US = MILLISECOND_US,
    MOST_STEP_SIZE = 1000,
    MOST_GROWTH = 4,
};

struct node_pace {
    struct pace_account account;
    int64_t clock_ahead_us; /* the node's clock less the proxy's, when its last TIME arrived */
};

struct stopwatch {
    struct node *node;
    int64_t sent_at_us;
    int64_t started_us; /* by Redis's clock; 0 if it would not tell */
    pace_measured measured;
    void *context;
};

static struct node_pace *pace_of(struct node *node)
{
    static const struct node_state_kind kind = {sizeof(struct node_pace), NULL};
    return node_state(node, &kind);
}

void pace_note_clock(struct node *node, int64_t time_us)
{
    if (time_us > 0)
        pace_of(node)->clock_ahead_us = time_us - clock_now_us();
}

struct pace_account *pace_account_of(struct node *node)
{
    return &pace_of(node)->account;
}

int64_t pace_clock_ms(struct node *node)
{
    return (clock_now_us() + pace_of(node)->clock_ahead_us) / MILLISECOND_US;
}

void pace_charge(struct pace_account *account, int64_t spent_us, int64_t percent)
{
    int64_t now_us = clock_now_us();
    int64_t from_us = MAX(account->paid_until_us, now_us - spent_us - MOST_CREDIT_US);
    account->paid_until_us = MIN(from_us + (spent_us + SOCKET_US) * 100 / percent, now_us + LONGEST_PAUSE_US);
}

int64_t pace_pause_us(const struct pace_account *account)
{
    return MAX(account->paid_until_us - clock_now_us(), 0);
}

static int64_t read_time(const redisReply *reply)
{
    return value_integer(value_at(reply, 0)) * SECOND_US + value_integer(value_at(reply, 1));
}

static void on_started(void *context, const redisReply *reply)
{
    struct stopwatch *stopwatch = context;
    stopwatch->started_us = read_time(reply);
    pace_note_clock(stopwatch->node, stopwatch->started_us);
}

/* The round trip is the upper bound, and stands in if TIME failed or the clock was set meanwhile. */
static void on_stopped(void *context, const redisReply *reply)
{
    struct stopwatch stopwatch = *(struct stopwatch *)context;
    free(context);
    int64_t spent_us = read_time(reply) - stopwatch.started_us;
    int64_t round_trip_us = clock_now_us() - stopwatch.sent_at_us;
    bool is_known = stopwatch.started_us > 0 && spent_us >= 0 && spent_us < round_trip_us;
    stopwatch.measured(stopwatch.context, is_known ? spent_us : round_trip_us);
}

static void ask_time(const struct control_call *beside, control_done done, struct stopwatch *stopwatch)
{
    struct control_call call = {
        .node = stopwatch->node, .db = beside->db, .slot = NO_SLOT, .probe = beside->probe};
    call.words = WORDS("TIME");
    control_send(&call, done, stopwatch);
}

void pace_send(struct control_call *call, control_done done, pace_measured measured, void *context)
{
    struct stopwatch *stopwatch = alloc_zeroed(sizeof *stopwatch);
    *stopwatch = (struct stopwatch){.sent_at_us = clock_now_us(), .measured = measured, .context = context};
    stopwatch->node = call->node ? call->node : topology_node(call->slot);
    ask_time(call, on_started, stopwatch);
    control_send(call, done, context);
    ask_time(call, on_stopped, stopwatch);
}

/* Time alone never takes a step below the first one's size: a slow call may not be slow because of its keys.
 */
int64_t pace_step_size(int64_t last_size, int64_t longest_call_us, size_t bytes)
{
    int64_t by_time = MAX(last_size * STEP_US / MAX(longest_call_us, 1), PACE_FIRST_STEP_SIZE);
    int64_t by_bytes = MAX(last_size * PACE_STEP_BYTES / (int64_t)MAX(bytes, 1), 1);
    return MIN(MIN(by_time, by_bytes), MIN(last_size * MOST_GROWTH, MOST_STEP_SIZE));
}

#include "lifecycle/walk.h"

#include "base/loop.h"
#include "lifecycle/pace.h"

#include <event2/event.h>
#include <stdlib.h>
#include <sys/param.h>
#include <utlist.h>

enum {
    MOST_RETRIES = 4,
    FIRST_RETRY_US = 50 * MILLISECOND_US,
};

static struct script list_script = {.source =
#include "lifecycle/list_keys.lua.h"
};

static int64_t size_of(const struct walk *walk)
{
    return walk->pass->kind->walks_stamps ? walk->marks.stamp_count : walk->marks.key_count;
}

static bool must_end(struct walk *walk)
{
    struct pass *pass = walk->pass;
    if (pass->request && request_is_abandoned(pass->request) && !pass->stopping)
        pass_stop(pass, NULL);
    return pass->stopping;
}

static void on_pause_over(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    struct walk *walk = context;
    if (must_end(walk))
        walk_end(walk);
    else
        walk->then(walk);
}

static void pause_for(struct walk *walk, int64_t delay_us, walk_action action)
{
    walk->then = action;
    if (delay_us > 0 && !walk->pass->stopping)
        evtimer_add(walk->pause, (&(struct timeval){delay_us / SECOND_US, delay_us % SECOND_US}));
    else
        event_active(walk->pause, EV_TIMEOUT, 0);
}

void walk_pause(struct walk *walk, walk_action action)
{
    pause_for(walk, walk->pass->request ? 0 : pace_pause_us(walk->node), action);
}

void walk_wake(struct walk *walk)
{
    if (evtimer_pending(walk->pause, NULL)) {
        evtimer_del(walk->pause);
        event_active(walk->pause, EV_TIMEOUT, 0);
    }
}

static void take_step(struct walk *walk)
{
    batch_free(&walk->keys);
    batch_free(&walk->others);
    if (walk->position.finished)
        walk_end(walk);
    else
        walk->pass->kind->step(walk);
}

/* Starts the next queued walk of a node on which none is running. */
static void take_turn(struct pass *pass, const struct node *node)
{
    struct walk *queued = NULL;
    for (struct walk *walk = pass->walks; walk; walk = walk->next) {
        if (walk->node == node && walk->state == WALK_RUNNING)
            return;
        if (walk->node == node && walk->state == WALK_QUEUED && !queued)
            queued = walk;
    }
    if (queued) {
        queued->state = WALK_RUNNING;
        walk_pause(queued, take_step);
    }
}

static void change_state(struct walk *walk, enum walk_state state)
{
    struct pass *pass = walk->pass;
    walk->state = state;
    take_turn(pass, walk->node);
    enum walk_state earliest = WALK_ENDED;
    for (walk = pass->walks; walk; walk = walk->next)
        earliest = MIN(earliest, walk->state);
    if (earliest == WALK_ENDED)
        pass_end(pass);
    else if (earliest != WALK_MARKING)
        pass_confirm_start(pass);
}

void walk_end(struct walk *walk)
{
    change_state(walk, WALK_ENDED);
}

void walk_fail(struct walk *walk, const char *error)
{
    if (walk->state == WALK_RUNNING && !walk->pass->request && walk->failures < MOST_RETRIES) {
        pause_for(walk, (int64_t)FIRST_RETRY_US << walk->failures++, take_step);
        return;
    }
    pass_note_error(walk->pass, error);
    walk_end(walk);
}

void walk_advance(struct walk *walk)
{
    walk->position = walk->reached;
    walk->checked += walk->checked_in_step;
    walk->pass->checked += walk->checked_in_step;
    walk->failures = 0;
    if (walk->position.finished)
        walk_end(walk);
    else
        walk_pause(walk, take_step);
}

static void on_reply(void *context, const redisReply *reply)
{
    struct walk *walk = context;
    if (value_is_error(reply)) {
        walk_fail(walk, reply->str);
        return;
    }
    if (!walk->pass->request && walk->state == WALK_RUNNING)
        pace_charge(walk->node, walk->sent_at_us);
    walk->reader(walk, reply);
}

void walk_send(struct walk *walk, struct own_call *call, walk_reader reader)
{
    if (walk->pass->stopping) {
        words_free(&call->words);
        walk_end(walk);
        return;
    }
    call->db = walk->db;
    call->slot = NO_SLOT;
    if (!call->node)
        call->node = walk->node;
    walk->reader = reader;
    walk->sent_at_us = clock_now_us();
    own_send(call, on_reply, walk);
}

static void on_marks(struct walk *walk, const redisReply *reply)
{
    walk->marks = marks_of(reply);
    walk->position.finished = size_of(walk) == 0;
    change_state(walk, WALK_QUEUED);
}

void walk_start(struct pass *pass, struct node *node, int db)
{
    struct walk *walk = alloc_zeroed(sizeof *walk);
    *walk = (struct walk){.pass = pass, .node = node, .db = db, .position = position_first()};
    walk->pause = evtimer_new(loop_base(), on_pause_over, walk);
    LL_APPEND(pass->walks, walk);
    struct own_call call = marks_call(node, db);
    walk_send(walk, &call, on_marks);
}

static void on_keys_listed(struct walk *walk, const redisReply *reply)
{
    int64_t cursor = value_integer(value_at(reply, 0));
    const redisReply *keys = value_at(reply, 1);
    walk->reached = (struct position){.cursor = cursor, .finished = cursor == 0};
    walk->checked_in_step = 0;
    for (size_t i = 0; i < value_count(keys); i++) {
        struct slice key = value_bytes(value_at(keys, i));
        walk->checked_in_step += !own_key_is(key);
        if (options_cover(&walk->pass->options, key))
            batch_add(&walk->keys, key, SLICE(""));
    }
    walk->then(walk);
}

void walk_list_keys(struct walk *walk, walk_action then)
{
    struct own_call call = {.script = &list_script, .aside = true};
    words_add_integer(&call.words, walk->position.cursor);
    words_add_integer(&call.words, BATCH_STEP_SIZE);
    walk->then = then;
    walk_send(walk, &call, on_keys_listed);
}

double walk_share_done(const struct walk *walks)
{
    int64_t done = 0, total = 1;
    for (const struct walk *walk = walks; walk; walk = walk->next) {
        done += walk->state == WALK_ENDED ? size_of(walk) : MIN(walk->checked, size_of(walk));
        total += size_of(walk);
    }
    return (double)done / (double)total;
}

void walk_free_all(struct walk *walks)
{
    struct walk *walk, *next;
    LL_FOREACH_SAFE (walks, walk, next) {
        event_free(walk->pause);
        batch_free(&walk->keys);
        batch_free(&walk->others);
        free(walk);
    }
}

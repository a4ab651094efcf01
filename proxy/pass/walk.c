#include "pass/walk.h"

#include "settings/settings.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    MOST_RETRIES = 4,
    FIRST_RETRY_US = 50 * MILLISECOND_US,
};

static struct pace_account *account_of(struct walk *walk)
{
    return walk->time_percent ? &walk->own_account : pace_account_of(walk->node);
}

static void pause_for(struct walk *walk, int64_t delay_us, walk_action action)
{
    walk->after_pause = action;
    timer_start(walk->pause, walk->pass->stopping ? 0 : delay_us);
}

static void on_pause_over(void *context)
{
    struct walk *walk = context;
    struct pass *pass = walk->pass;
    int64_t owed_us = walk->owes_pause ? pace_pause_us(account_of(walk)) : 0;
    walk->owes_pause = false;
    pass_check_client(pass);
    if (pass->stopping)
        walk_end(walk);
    else if (owed_us > 0)
        pause_for(walk, owed_us, walk->after_pause);
    else
        walk->after_pause(walk);
}

/* The last call's time is just behind its reply, so the length of the pause is settled a moment later. */
void walk_pause(struct walk *walk, walk_action action)
{
    walk->owes_pause = walk->is_paced;
    pause_for(walk, 0, action);
}

void walk_wake(struct walk *walk)
{
    if (timer_is_running(walk->pause))
        timer_start(walk->pause, 0);
}

static struct position first_position(void)
{
    return (struct position){.slot = topology_is_cluster() ? 0 : NO_SLOT};
}

static void clear_step(struct step *step)
{
    batch_free(&step->keys);
    batch_free(&step->carried);
    *step = (struct step){0};
}

static void take_step(struct walk *walk)
{
    if (walk->step.has_listed)
        walk->step_size =
            pace_step_size(walk->step_size, walk->step.longest_call_us, walk->step.listed_bytes);
    clear_step(&walk->step);
    if (walk->position.finished)
        keys_finish_walk(walk);
    else
        walk->pass->kind->step(walk);
}

void walk_run(struct walk *walk)
{
    walk->state = WALK_RUNNING;
    walk->is_paced = !walk->pass->request;
    clear_step(&walk->step); /* the snapshot was no step */
    walk->owes_pause = walk->is_paced;
    pause_for(walk, walk->first_pause_us, take_step);
}

void walk_queue_again(struct walk *walk, int64_t pause_us)
{
    free(walk->slots);
    walk->slots = NULL;
    walk->saw_its_slots = false;
    walk->position = first_position();
    walk->first_pause_us = pause_us;
    walk->state = WALK_QUEUED;
}

void walk_advance(struct walk *walk)
{
    walk->position = walk->step.reached;
    walk->checked += walk->step.checked;
    walk->pass->checked += walk->step.checked;
    walk->failures = 0;
    if (walk->position.finished)
        keys_finish_walk(walk);
    else
        walk_pause(walk, take_step);
}

void walk_fail(struct walk *walk, const char *error)
{
    if (walk->permit_until_ms > 0)
        walk->pass->listing.unsure_until_us = clock_now_us() + (int64_t)PERMIT_MS * MILLISECOND_US;
    if (walk->is_paced && walk->failures < MOST_RETRIES) {
        pause_for(walk, (int64_t)FIRST_RETRY_US << walk->failures++, take_step);
        return;
    }
    pass_note_error(walk->pass, error);
    walk_end(walk);
}

void walk_end(struct walk *walk)
{
    walk->state = WALK_ENDED;
    pass_review(walk->pass);
}

static size_t bytes_in(const redisReply *reply) /* NOLINT(misc-no-recursion): as deep as our own replies */
{
    size_t bytes = reply->len;
    for (size_t i = 0; i < reply->elements; i++)
        bytes += bytes_in(reply->element[i]);
    return bytes;
}

static void on_reply(void *context, const redisReply *reply)
{
    struct walk *walk = context;
    if (value_is_error(reply)) {
        walk_fail(walk, reply->str);
        return;
    }
    walk->answered_at_us = clock_now_us();
    if (!walk->step.has_listed)
        walk->step.listed_bytes = bytes_in(reply);
    walk->step.has_listed = true;
    walk->reader(walk, reply);
}

static void on_timed(void *context, int64_t spent_us)
{
    struct walk *walk = context;
    walk->step.longest_call_us = MAX(walk->step.longest_call_us, spent_us);
    if (walk->is_paced)
        pace_charge(account_of(walk), spent_us,
                    walk->time_percent ? walk->time_percent : settings->sweep_time_percent);
    if (--walk->calls_being_timed == 0 && !walk->pass)
        free(walk);
}

void walk_send(struct walk *walk, struct control_call *call, walk_reader reader)
{
    if (walk->pass->stopping) {
        words_free(&call->words);
        walk_end(walk);
        return;
    }
    call->db = walk->db;
    if (!call->node)
        call->node = walk->node;
    if (call->node)
        call->slot = NO_SLOT;
    walk->reader = reader;
    walk->calls_being_timed++;
    pace_send(call, on_reply, on_timed, walk);
}

/* Stages */

static void on_stage_reply(struct walk *walk, const redisReply *reply)
{
    struct step *step = &walk->step;
    step->stage->read(walk, reply);
    batch_drop_first(step->staged, batch_step_count(step->staged));
    stage_run(walk, step->stage, step->staged);
}

struct node *stage_node(const struct walk *walk, const struct stage *stage, const struct batch *batch)
{
    return stage->follows_keys || !walk->node ? topology_node(batch->at[0].slot) : walk->node;
}

void stage_run(struct walk *walk, const struct stage *stage, struct batch *batch)
{
    if (batch->count == 0) {
        stage->then(walk);
        return;
    }
    walk->step.stage = stage;
    walk->step.staged = batch;
    struct control_call call = {.script = stage->script};
    call.probe = !stage->writes || walk->pass->kind->only_looks;
    call.node = stage_node(walk, stage, batch);
    if (stage->add_terms)
        stage->add_terms(walk, &call.words);
    batch_encode(batch, &call.words);
    walk_send(walk, &call, on_stage_reply);
}

/* Starting and freeing */

static void on_snapshot(struct walk *walk, const redisReply *reply)
{
    walk->snapshot = snapshot_of(reply);
    pace_note_clock(walk->node, walk->snapshot.now_ms * MILLISECOND_US);
    walk->size = walk->snapshot.key_count;
    walk->state = WALK_QUEUED;
    pass_review(walk->pass);
}

struct walk *walk_new(struct pass *pass, struct node *node, int db)
{
    struct walk *walk = alloc_zeroed(sizeof *walk);
    *walk = (struct walk){
        .pass = pass,
        .node = node,
        .db = db,
        .own = pass->kind->walk_size > 0 ? alloc_zeroed(pass->kind->walk_size) : NULL,
        .state = node && !pass->stopping ? WALK_STARTING : WALK_QUEUED,
        .position = first_position(),
        .step_size = PACE_FIRST_STEP_SIZE,
        .pause = timer_new(on_pause_over, walk),
    };
    if (walk->state == WALK_STARTING) {
        struct control_call call = snapshot_call(node, db);
        walk_send(walk, &call, on_snapshot);
    }
    return walk;
}

void walk_free(struct walk *walk)
{
    timer_free(walk->pause);
    clear_step(&walk->step);
    free(walk->slots);
    free(walk->own);
    walk->pass = NULL;
    if (walk->calls_being_timed == 0)
        free(walk);
}

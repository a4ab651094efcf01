#include "pass/stage.h"

static void on_reply(struct walk *walk, const redisReply *reply)
{
    struct step *step = &walk->step;
    step->stage->read(walk, reply);
    batch_drop_first(step->staged, batch_step_count(step->staged));
    stage_run(walk, step->stage, step->staged);
}

struct node *stage_node(const struct walk *walk, const struct stage *stage, const struct batch *batch)
{
    return stage->follows_keys ? topology_node(batch->at[0].slot) : walk->node;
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
    walk_send(walk, &call, on_reply);
}

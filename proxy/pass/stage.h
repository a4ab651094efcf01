/* stage.h: putting a batch through a script. That takes several calls if one would keep Redis too long. */
#pragma once

#include "pass/walk.h"

struct stage {
    struct script *script;
    bool writes;
    bool follows_keys; /* to their node, which they must all share, rather than the walk's */
    /* If set, adds the arguments that come before the keys. */
    void (*add_terms)(const struct walk *walk, struct words *words);
    /* Runs for each call, while the batch still starts with that call's keys. */
    walk_reader read;
    /* Runs once the batch is empty. */
    walk_action then;
};

void stage_run(struct walk *walk, const struct stage *stage, struct batch *batch);
/* Where the stage's next call goes. The batch must not be empty. */
struct node *stage_node(const struct walk *walk, const struct stage *stage, const struct batch *batch);

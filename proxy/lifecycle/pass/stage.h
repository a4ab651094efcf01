/* stage.h: putting a batch through a script. A scan can return more keys than it was asked for, so this may
 * take several calls. */
#pragma once

#include "lifecycle/pass/walk.h"

struct stage {
    struct script *script;
    bool writes;
    /* If set, adds the arguments that come before the keys. */
    void (*add_terms)(const struct walk *walk, struct words *words);
    /* Runs for each call, while the batch still starts with that call's keys. */
    walk_reader read;
    /* Runs once the batch is empty. */
    walk_action then;
};

void stage_run(struct walk *walk, const struct stage *stage, struct batch *batch);

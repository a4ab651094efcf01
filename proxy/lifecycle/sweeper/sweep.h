/* sweep.h: one step of a sweep, by LCN SWEEP or by the rules.
 *
 *     look at some stamps -> drop those whose keys are gone -> reap the keys that were found (reap.h) */
#pragma once

#include "lifecycle/pass/walk.h"

void sweep_step(struct walk *walk);

/* runner.h: the passes that are running, and the order of their walks.
 *
 * All walks take their snapshots when the pass starts. Then the nodes are walked side by side, and each
 * node's databases one after another. The pass ends with its last walk. */
#pragma once

#include "base/loop.h"
#include "pass/walk.h"

/* Give the pass at least one walk before returning to the loop. */
struct pass *runner_start(const struct pass_kind *kind, const struct options *options);
struct walk *runner_add_walk(struct pass *pass, struct node *node, int db);
/* Runs a pass over the request's database, and answers when it ends or, with ASYNC, has begun.
 * Returns NULL if it has refused the request. No step is taken before it returns. */
struct pass *runner_start_command(const struct pass_kind *kind, const struct options *options,
                                  struct request *request);

/* The oldest running pass; `next` leads to the others. */
const struct pass *runner_first(void);

/* A pass ends once its calls in flight are answered. `error` may be NULL. */
void runner_stop(struct pass *pass, const char *error);
void runner_stop_all(const char *error);
/* Calls back once no pass that was told to stop is running, which may be at once. */
void runner_when_stopped(loop_callback callback, void *context);
/* Whether a pass has been told to stop, and has yet to end. */
bool runner_is_stopping(void);

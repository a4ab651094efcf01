#include "pass/runner.h"

#include "pass/stats.h"
#include "pass/summary.h"

#include <stdlib.h>
#include <sys/param.h>
#include <utlist.h>

enum {
    MOST_ASYNC_PASSES = 16,
};

struct waiter {
    loop_callback callback;
    void *context;
    struct waiter *next;
};

static struct pass *passes; /* oldest first */
static struct waiter *waiters;

bool runner_is_stopping(void)
{
    for (const struct pass *pass = passes; pass; pass = pass->next)
        if (pass->stopping)
            return true;
    return false;
}

static void tell_waiters_if_stopped(void)
{
    if (runner_is_stopping())
        return;
    struct waiter *all = waiters, *waiter, *next;
    waiters = NULL;
    LL_FOREACH_SAFE (all, waiter, next) {
        waiter->callback(waiter->context);
        free(waiter);
    }
}

/* ASYNC's OK waits for the snapshot, so that a key written after it is safe from the pass. */
static void confirm_start(struct pass *pass)
{
    struct request *request = pass->starter;
    if (!request)
        return;
    pass->starter = NULL;
    resp_status(&request->reply, "OK");
    request_finish(request);
}

static void end_pass(struct pass *pass)
{
    LL_DELETE(passes, pass);
    sweeper_stats.running = passes != NULL;
    summary_record(pass);
    if (pass->request)
        pass_answer(pass, pass->request);
    else if (pass->starter && pass->error)
        pass_answer(pass, pass->starter);
    else
        confirm_start(pass);

    struct walk *walk, *next;
    LL_FOREACH_SAFE (pass->walks, walk, next)
        walk_free(walk);
    pass_free(pass);
    tell_waiters_if_stopped();
}

/* Runs the next queued walk of a node on which none is running. */
static void take_turn(struct pass *pass, const struct node *node)
{
    struct walk *queued = NULL;
    for (struct walk *walk = pass->walks; walk; walk = walk->next) {
        if (walk->node == node && walk->state == WALK_RUNNING)
            return;
        if (walk->node == node && walk->state == WALK_QUEUED && !queued)
            queued = walk;
    }
    if (queued)
        walk_run(queued);
}

static void on_queued_or_ended(struct walk *changed)
{
    struct pass *pass = changed->pass;
    take_turn(pass, changed->node);
    enum walk_state earliest = WALK_ENDED;
    for (const struct walk *walk = pass->walks; walk; walk = walk->next)
        earliest = MIN(earliest, walk->state);
    if (earliest == WALK_ENDED)
        end_pass(pass);
    else if (earliest != WALK_STARTING)
        confirm_start(pass);
}

struct pass *runner_start(const struct pass_kind *kind, const struct options *options)
{
    struct pass *pass = pass_new(kind, options);
    LL_APPEND(passes, pass);
    sweeper_stats.running = true;
    return pass;
}

struct walk *runner_add_walk(struct pass *pass, struct node *node, int db)
{
    struct walk *walk = walk_new(pass, node, db, on_queued_or_ended);
    LL_APPEND(pass->walks, walk);
    return walk;
}

static int count_async(void)
{
    int count = 0;
    for (const struct pass *pass = passes; pass; pass = pass->next)
        count += (pass->options.given & OPTION_ASYNC) != 0;
    return count;
}

struct pass *runner_start_command(const struct pass_kind *kind, const struct options *options,
                                  struct request *request)
{
    bool async = options->given & OPTION_ASYNC;
    if (async && count_async() >= MOST_ASYNC_PASSES) {
        request_fail(request, "ERR %d ASYNC passes are running already; see LCN STATUS", MOST_ASYNC_PASSES);
        return NULL;
    }
    struct pass *pass = runner_start(kind, options);
    if (async)
        pass->starter = request;
    else
        pass->request = request;
    for (size_t i = 0; i < topology_master_count(); i++)
        runner_add_walk(pass, topology_master(i), request->db);
    return pass;
}

const struct pass *runner_first(void)
{
    return passes;
}

void runner_stop(struct pass *pass, const char *error)
{
    if (error)
        pass_note_error(pass, error);
    pass_note_stop(pass);
    for (struct walk *walk = pass->walks; walk; walk = walk->next)
        walk_wake(walk);
}

void runner_stop_all(const char *error)
{
    for (struct pass *pass = passes; pass; pass = pass->next)
        runner_stop(pass, error);
}

void runner_when_stopped(loop_callback callback, void *context)
{
    struct waiter *waiter = alloc_zeroed(sizeof *waiter);
    *waiter = (struct waiter){.callback = callback, .context = context};
    LL_APPEND(waiters, waiter);
    tell_waiters_if_stopped();
}

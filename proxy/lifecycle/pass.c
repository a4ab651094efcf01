#include "lifecycle/pass.h"

#include "base/loop.h"
#include "lifecycle/control.h"
#include "lifecycle/lifecycle.h"
#include "lifecycle/walk.h"

#include <inttypes.h>
#include <stdlib.h>
#include <utlist.h>

enum {
    MOST_ASYNC_PASSES = 16,
};

static struct pass *passes; /* oldest first */

struct pass *pass_new(const struct pass_kind *kind, const struct options *options)
{
    struct pass *pass = alloc_zeroed(sizeof *pass);
    *pass = (struct pass){.kind = kind, .options = *options, .started_us = clock_now_us()};
    struct slice *text = options->given & OPTION_MATCH ? &pass->options.match : &pass->options.prefix;
    if (text->data)
        text->data = pass->copied_words = alloc_copy(text->data, text->size);
    LL_APPEND(passes, pass);
    sweeper_stats.running = true;
    return pass;
}

struct pass *pass_first(void)
{
    return passes;
}

static int count_unattended(void)
{
    int count = 0;
    for (const struct pass *pass = passes; pass; pass = pass->next)
        count += !pass->request && !pass->by_rules;
    return count;
}

void pass_run_command(const struct pass_kind *kind, const struct options *options, struct request *request,
                      void *state)
{
    bool async = options->given & OPTION_ASYNC;
    if (async && count_unattended() >= MOST_ASYNC_PASSES) {
        request_fail(request, "ERR %d ASYNC passes are running already; see LCN STATUS", MOST_ASYNC_PASSES);
        return;
    }
    struct pass *pass = pass_new(kind, options);
    pass->request = async ? NULL : request;
    pass->starter = async ? request : NULL;
    pass->state = state;
    for (size_t i = 0; i < topology_master_count(); i++)
        walk_start(pass, topology_master(i), request->db);
}

void pass_confirm_start(struct pass *pass)
{
    struct request *request = pass->starter;
    if (!request)
        return;
    pass->starter = NULL;
    resp_status(&request->reply, "OK");
    request_finish(request);
}

void pass_note_error(struct pass *pass, const char *error)
{
    if (!pass->error)
        pass->error = alloc_printf("%s", error);
}

void pass_stop(struct pass *pass, const char *error)
{
    if (error)
        pass_note_error(pass, error);
    pass->stopping = true;
    pass->cut_short = "stopped";
    for (struct walk *walk = pass->walks; walk; walk = walk->next)
        walk_wake(walk);
}

void pass_stop_all(const char *error)
{
    for (struct pass *pass = passes; pass; pass = pass->next)
        pass_stop(pass, error);
}

static void answer(struct pass *pass, struct request *request)
{
    if (pass->error && pass->affected && !pass->kind->only_looks)
        resp_error(&request->reply, "%s (after %" PRId64 " keys were %s)", pass->error, pass->affected,
                   pass->kind->outcome);
    else if (pass->error)
        resp_error(&request->reply, "%s", pass->error);
    else if (pass->stopping && pass->kind->only_looks)
        resp_error(&request->reply, "ERR the pass was ended by LCN STOP");
    else if (pass->kind->answer)
        pass->kind->answer(pass, request);
    else
        resp_integer(&request->reply, pass->affected);
    request_finish(request);
}

void pass_end(struct pass *pass)
{
    LL_DELETE(passes, pass);
    sweeper_stats.running = passes != NULL;
    control_record(pass);
    if (pass->request)
        answer(pass, pass->request);
    else if (pass->starter && pass->error)
        answer(pass, pass->starter);
    else
        pass_confirm_start(pass);
    if (pass->kind->release)
        pass->kind->release(pass);
    walk_free_all(pass->walks);
    free(pass->error);
    free(pass->copied_words);
    free(pass);
    control_answer_stoppers();
}

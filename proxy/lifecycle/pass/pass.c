#include "lifecycle/pass/pass.h"

#include "base/loop.h"

#include <inttypes.h>
#include <stdlib.h>

struct pass *pass_new(const struct pass_kind *kind, const struct options *options)
{
    struct pass *pass = alloc_zeroed(sizeof *pass);
    *pass = (struct pass){.kind = kind, .options = *options, .started_us = clock_now_us()};
    pass->options.match = slice_copy(options->match);
    pass->options.prefix = slice_copy(options->prefix);
    if (kind->state_size > 0)
        pass->state = alloc_zeroed(kind->state_size);
    return pass;
}

void pass_free(struct pass *pass)
{
    if (pass->kind->release)
        pass->kind->release(pass);
    free((char *)pass->options.match.data);
    free((char *)pass->options.prefix.data);
    free(pass->state);
    free(pass->error);
    free(pass);
}

void pass_note_error(struct pass *pass, const char *error)
{
    if (!pass->error)
        pass->error = alloc_printf("%s", error);
}

void pass_note_stop(struct pass *pass)
{
    pass->stopping = true;
    pass->cut_short = "stopped";
}

void pass_answer(struct pass *pass, struct request *request)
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

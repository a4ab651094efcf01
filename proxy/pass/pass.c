#include "pass/pass.h"

#include "base/loop.h"
#include "settings/line.h"
#include "verb/verb.h"

#include <event2/util.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    MOST_WORD_BYTES = 256,
    MOST_COMMAND_BYTES = 1024,
};

static char *command_of(struct args args)
{
    struct buffer text = {0};
    for (size_t i = 0; i < args.count && buffer_size(&text) < MOST_COMMAND_BYTES; i++) {
        buffer_printf(&text, "%s", i ? " " : "");
        line_quote((struct slice){args.at[i].data, MIN(args.at[i].size, MOST_WORD_BYTES)}, &text);
    }
    char *command = alloc_copy(buffer_slice(&text).data, buffer_size(&text));
    buffer_free(&text);
    return command;
}

static void identify(struct pass *pass, const struct request *request)
{
    uint64_t random;
    evutil_secure_rng_get_bytes(&random, sizeof random);
    (void)snprintf(pass->id, sizeof pass->id, "%012" PRIx64, random >> 16);
    struct slice user = request ? verb_user(request) : slice_of(control_user() ? control_user() : "");
    pass->user = alloc_copy(user.data, user.size);
    pass->command = request ? command_of(request->args) : NULL;
}

struct pass *pass_new(const struct pass_kind *kind, const struct options *options)
{
    struct pass *pass = alloc_zeroed(sizeof *pass);
    *pass = (struct pass){.kind = kind, .options = *options, .started_us = clock_now_us()};
    pass->options.match = slice_copy(options->match);
    pass->options.prefix = slice_copy(options->prefix);
    pass->options.request = NULL;
    identify(pass, options->request);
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
    free(pass->command);
    free(pass->user);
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
    if (pass->error && pass->affected && (!pass->kind->only_looks || pass->kind->is_sweep))
        resp_error(&request->reply, "%s (after %" PRId64 " keys were %s%s)", pass->error, pass->affected,
                   pass->kind->only_looks ? "found " : "", pass->kind->outcome);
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

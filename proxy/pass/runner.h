/* runner.h: starting a pass with struct options. New code uses pass.h. */
#pragma once

#include "pass/walk.h"

static inline struct pass *runner_keep_options(struct pass *pass, const struct options *options)
{
    if (!pass)
        return NULL;
    pass->options = *options;
    pass->options.match = slice_copy(options->match);
    pass->options.prefix = slice_copy(options->prefix);
    pass->options.request = NULL;
    pass_set_match(pass, options->match);
    return pass;
}

static inline struct pass *runner_start(const struct pass_kind *kind, const struct options *options)
{
    return runner_keep_options(pass_start(kind, NULL, false), options);
}

static inline struct pass *runner_start_command(const struct pass_kind *kind, const struct options *options,
                                                struct request *request)
{
    struct pass *pass =
        runner_keep_options(pass_start(kind, request, options->given & OPTION_ASYNC), options);
    if (pass)
        pass_walk_database(pass, request->db);
    return pass;
}

#define runner_add_walk pass_add_walk
#define runner_first pass_first
#define runner_stop pass_stop
#define runner_stop_all pass_stop_all
#define runner_is_stopping pass_any_is_stopping

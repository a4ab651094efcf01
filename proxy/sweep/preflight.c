#include "sweep/preflight.h"

#include "sweep/holds.h"

#include <stdlib.h>

struct waiting {
    struct request *request;
    struct options options;
    preflight_passed passed;
};

static void on_refreshed(void *context, const char *error)
{
    struct waiting waiting = *(struct waiting *)context;
    free(context);
    if (error)
        request_fail(waiting.request, "%s", error);
    else
        waiting.passed(waiting.request, &waiting.options);
}

void preflight(struct request *request, size_t first, unsigned allowed, preflight_passed passed)
{
    struct options options;
    if (!options_read(request, first, allowed, &options))
        return;
    if (options.conditions.unused_for_ms == CONDITION_UNSET &&
        !(options.given & (OPTION_RULES | OPTION_BACKDATE))) {
        passed(request, &options);
        return;
    }
    struct waiting *waiting = alloc_zeroed(sizeof *waiting);
    *waiting = (struct waiting){request, options, passed};
    holds_refresh(on_refreshed, waiting);
}

/* preflight.h: the start of a subcommand that takes conditions or rules. */
#pragma once

#include "pass/options.h"

typedef void (*preflight_passed)(struct request *request, const struct options *options);

/* Reads the options, as options_read does. If they depend on rules or idle times it renews the holds, so that
 * what another proxy has just stored, or a policy that has just changed, binds this command. It goes on with
 * `passed`, or finishes the request with an error that says why no key can be judged now. */
void preflight(struct request *request, size_t first, unsigned allowed, preflight_passed passed);

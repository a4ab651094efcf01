/* rights.h: what a user must be allowed in Redis to use the subcommands that concern a whole database.
 * Each goes on with `allowed`, or finishes the request with the refusal. For single keys see filter.h. */
#pragma once

#include "verb/verb.h"

typedef void (*rights_allowed)(struct request *request);

void rights_require_listing(struct request *request, rights_allowed allowed);
/* A user who can list all keys and delete any of them gains nothing by the sweeper. */
void rights_require_sweeping(struct request *request, rights_allowed allowed);

/* A command that only a user who may delete any key at all is allowed. */
struct words rights_deleting_any_key(void);

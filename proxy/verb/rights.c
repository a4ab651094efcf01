#include "verb/rights.h"

#include <stdlib.h>

struct question {
    struct request *request;
    rights_allowed allowed;
};

/* Some patterns match the name "*", but only the right to all keys also covers the empty name. */
struct words rights_deleting_any_key(void)
{
    return WORDS("UNLINK", "*", "");
}

void rights_require_listing(struct request *request, rights_allowed allowed)
{
    struct words listing = WORDS("SCAN", "0");
    verb_require(request, &listing, allowed);
}

static void on_deleting_known(void *context, const char *refusal)
{
    struct question question = *(struct question *)context;
    free(context);
    if (refusal)
        request_fail(question.request, "%s", refusal);
    else
        rights_require_listing(question.request, question.allowed);
}

void rights_require_sweeping(struct request *request, rights_allowed allowed)
{
    struct question *question = alloc_zeroed(sizeof *question);
    *question = (struct question){.request = request, .allowed = allowed};
    struct words deleting = rights_deleting_any_key();
    verb_ask(request, &deleting, on_deleting_known, question);
}

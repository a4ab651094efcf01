#include "upstream/errors.h"

#include <strings.h>

/* The first row that fits decides. */
static const struct {
    const char *start, *phrase;
    enum error_kind kind;
} known_errors[] = {
    {"ERR lcnproxy ", "", ERROR_PASSING}, /* a connection that was lost or could not be made */
    {"LOADING ", "", ERROR_PASSING},
    {"BUSY ", "", ERROR_PASSING},
    {"READONLY ", "", ERROR_PASSING},
    {"MASTERDOWN ", "", ERROR_PASSING},
    {"NOREPLICAS ", "", ERROR_PASSING},
    {"UNBLOCKED ", "", ERROR_PASSING},
    {"CLUSTERDOWN ", "", ERROR_PASSING},
    {"TRYAGAIN ", "", ERROR_PASSING},
    {"MOVED ", "", ERROR_PASSING},
    {"ASK ", "", ERROR_PASSING},
    /* A script meets these in place of a redirect. */
    {"ERR Script attempted to ", "cluster", ERROR_PASSING},
    {"ERR Script attempted to ", "slot", ERROR_PASSING},
    {"MISCONF ", "", ERROR_WRITES_STOPPED},
    {"OOM ", "", ERROR_NO_MEMORY},
    {"NOPERM ", "", ERROR_REFUSED},
    {"ERR ", "unknown command", ERROR_REFUSED},
    {"ERR ", "unknown subcommand", ERROR_REFUSED},
    {"ERR ", "Unknown Redis command", ERROR_REFUSED},
    {"ERR ", "executing the script can't", ERROR_REFUSED},
    {"ERR ", "ACL failure in script", ERROR_REFUSED},
    {"ERR ", "not allowed", ERROR_REFUSED},
    {"ERR ", "not supported", ERROR_REFUSED},
    {"ERR ", "disabled", ERROR_REFUSED},
};

static bool mentions(struct slice text, struct slice phrase)
{
    for (; text.size >= phrase.size; text = slice_from(text, 1))
        if (strncasecmp(text.data, phrase.data, phrase.size) == 0)
            return true;
    return false;
}

enum error_kind error_kind_of(struct slice text)
{
    for (size_t i = 0; i < COUNT_OF(known_errors); i++)
        if (slice_starts_with(text, slice_of(known_errors[i].start)) &&
            mentions(text, slice_of(known_errors[i].phrase)))
            return known_errors[i].kind;
    return ERROR_OTHER;
}

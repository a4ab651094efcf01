/* options.h: the optional arguments of LCN's subcommands. */
#pragma once

#include "settings/condition.h"
#include "verb/verb.h"

enum option {
    OPTION_CONDITIONS = 1 << 0, /* with UNSTAMPED */
    OPTION_MATCH = 1 << 1,
    OPTION_PREFIX = 1 << 2,
    OPTION_ABOVE = 1 << 3,
    OPTION_COUNT = 1 << 4,
    OPTION_DRYRUN = 1 << 5,
    OPTION_ASYNC = 1 << 6,
    OPTION_BACKDATE = 1 << 7,
    OPTION_RULES = 1 << 8,
    OPTION_LIMIT = 1 << 9,
    OPTION_HTML = 1 << 10,
    OPTION_JSON = 1 << 11,
    OPTION_ALL = 1 << 12,
    OPTION_FORCE = 1 << 13,
    OPTION_PASS = 1 << 14,
    OPTION_SINCE = 1 << 15,
    OPTION_BLOCK = 1 << 16,
};

/* The slices point into the words that were read. */
struct options {
    unsigned given;
    struct conditions conditions;
    struct slice match;
    struct slice prefix;
    int64_t above;
    int64_t count;
    int64_t limit; /* INT64_MAX unless given */
    struct slice pass;
    int64_t since_ms;
    int64_t block_ms;
    const struct request *request; /* that they were read from, or NULL */
};

struct options options_default(void);
/* Reads the words from `first` on. If they are wrong, or ask for what this Redis cannot tell, it finishes the
 * request with an error and returns false. */
MUST_CHECK bool options_read(struct request *request, size_t first, unsigned allowed,
                             struct options *options);

/* Whether the key is a client's, and passes MATCH. */
bool options_cover(const struct options *options, struct slice key);

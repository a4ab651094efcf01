/* limit.h: a limit that is given either as an amount or as a percentage of something. Zeroed, it is no limit.
 */
#pragma once

#include "base/buffer.h"

struct limit {
    int64_t amount;
    double percent; /* at most one of the two is not 0 */
};

/* stamp-memory-limit */
struct stamp_limit {
    bool is_auto;
    struct limit kept; /* the room that stamps may keep, unless it is auto */
};

/* Reads `N%`, from 0 to 100 with up to three decimals, or else an amount by `read`. Never negative. */
MUST_CHECK bool limit_parse(struct slice text, bool (*read)(struct slice, int64_t *), struct limit *limit);

static inline bool limit_is_set(struct limit limit)
{
    return limit.amount || limit.percent > 0;
}

/* The amount, or that percentage of `whole` rounded up. 0 if no limit is set, or for a percentage of 0. */
int64_t limit_of(struct limit limit, int64_t whole);

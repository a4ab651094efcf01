/* units.h: durations and sizes, as settings and commands spell them. */
#pragma once

#include "base/buffer.h"

/* A number, whole or decimal, with `ms`, `s`, `m`, `h`, `d` or `w`; bare means seconds. Never negative. */
MUST_CHECK bool units_parse_duration(struct slice text, int64_t *milliseconds);
/* If the text was refused because it can be read in two ways, a phrase that says so and what to write. */
const char *units_duration_ambiguity(struct slice text);
/* A number with `kb`, `mb` or `gb`; bare means bytes. Never negative. */
MUST_CHECK bool units_parse_size(struct slice text, int64_t *bytes);

/* These append what the functions above read. */
void units_format_duration(int64_t milliseconds, struct buffer *out);
void units_format_size(int64_t bytes, struct buffer *out);

/* A limit that is given either as an amount or as a percentage of something. Zeroed, it is no limit.
 */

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

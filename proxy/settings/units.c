#include "settings/units.h"

#include <ctype.h>
#include <inttypes.h>

/* Fourteen digits: Lua prints this exactly, and as milliseconds it still fits 64 bits of microseconds. */
#define LARGEST_AMOUNT INT64_C(99999999999999)

struct unit {
    const char *suffix;
    int64_t worth;
};

/* An amount is written in the first unit that divides it, so those after the one worth 1 are only read.
 * Minutes and weeks are among them, so that a value reads back as 60s, the way the defaults are written. */
static const struct unit durations[] = {
    {"d", 86400000}, {"h", 3600000},   {"s", 1000}, {"ms", 1},
    {"m", 60000},    {"w", 604800000}, {"", 1000},  {NULL, 0},
};
static const struct unit sizes[] = {
    {"gb", 1 << 30}, {"mb", 1 << 20}, {"kb", 1 << 10}, {"", 1}, {"b", 1}, {NULL, 0},
};

/* Takes digits from `rest` onto the end of `number`, and returns how many. More than 18 are left alone. */
static int take_digits(struct slice *rest, __int128 *number, int already)
{
    int count = 0;
    for (; already + count < 18 && rest->size > 0 && isdigit((unsigned char)rest->data[0]); count++) {
        *number = *number * 10 + (rest->data[0] - '0');
        *rest = slice_from(*rest, 1);
    }
    return count;
}

/* Rounds up, so that a key is never swept, nor a task retried, sooner than was asked. */
static bool parse(struct slice text, const struct unit *unit, int64_t *amount)
{
    __int128 number = 0;
    int whole = take_digits(&text, &number, 0);
    int decimals = slice_take_prefix(&text, ".") ? take_digits(&text, &number, whole) : 0;
    while (unit->suffix && !slice_is(text, unit->suffix))
        unit++;
    if (whole + decimals == 0 || !unit->suffix)
        return false;

    number *= unit->worth;
    for (; decimals > 0; decimals--)
        number = (number + 9) / 10;
    if (number > LARGEST_AMOUNT)
        return false;
    *amount = (int64_t)number;
    return true;
}

static void format(int64_t amount, const struct unit *unit, struct buffer *out)
{
    while (amount % unit->worth != 0)
        unit++;
    buffer_printf(out, "%" PRId64 "%s", amount / unit->worth, amount ? unit->suffix : "");
}

/* Taken for minutes, 3M would delete in three minutes what was meant to stay for three months. */
const char *units_duration_ambiguity(struct slice text)
{
    int64_t milliseconds;
    bool reads_as_months = parse(text, durations, &milliseconds) && text.data[text.size - 1] == 'M';
    return reads_as_months ? "M is ambiguous: write m for minutes, and give months in days, as 90d" : NULL;
}

bool units_parse_duration(struct slice text, int64_t *milliseconds)
{
    return !units_duration_ambiguity(text) && parse(text, durations, milliseconds);
}

bool units_parse_size(struct slice text, int64_t *bytes)
{
    return parse(text, sizes, bytes);
}

void units_format_duration(int64_t milliseconds, struct buffer *out)
{
    format(milliseconds, durations, out);
}

void units_format_size(int64_t bytes, struct buffer *out)
{
    format(bytes, sizes, out);
}

/* Limits */

enum {
    STEPS_A_PERCENT = 1000,
    STEPS_IN_ALL = 100 * STEPS_A_PERCENT,
};

static bool parse_percent(struct slice text, double *percent)
{
    int steps = 0;
    size_t i = 0;
    for (; i < text.size && isdigit((unsigned char)text.data[i]) && steps <= STEPS_IN_ALL; i++)
        steps = steps * 10 + (text.data[i] - '0') * STEPS_A_PERCENT;
    if (i > 0 && i < text.size && text.data[i] == '.') {
        for (int worth = STEPS_A_PERCENT / 10;
             ++i < text.size && worth && isdigit((unsigned char)text.data[i]); worth /= 10)
            steps += (text.data[i] - '0') * worth;
    }
    *percent = (double)steps / STEPS_A_PERCENT;
    return i > 0 && i == text.size && steps <= STEPS_IN_ALL;
}

bool limit_parse(struct slice text, bool (*read)(struct slice, int64_t *), struct limit *limit)
{
    if (text.size && text.data[text.size - 1] == '%')
        return parse_percent((struct slice){text.data, text.size - 1}, &limit->percent);
    return read(text, &limit->amount) && limit->amount >= 0;
}

int64_t limit_of(struct limit limit, int64_t whole)
{
    if (limit.amount)
        return limit.amount;
    // NOLINTNEXTLINE(bugprone-incorrect-roundings): it is never negative.
    __int128 steps = (int64_t)(limit.percent * STEPS_A_PERCENT + 0.5);
    return (int64_t)((whole * steps + STEPS_IN_ALL - 1) / STEPS_IN_ALL);
}

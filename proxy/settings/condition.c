#include "settings/condition.h"

#include "settings/units.h"

#include <ctype.h>
#include <inttypes.h>

static const struct condition {
    const char *name;
    size_t offset;
    bool is_duration;
    bool lower_is_stricter;
} table[] = {
    {"BELOW", offsetof(struct conditions, below), false, true},
    {"LAG", offsetof(struct conditions, lag), false, false},
    {"OLDER-THAN", offsetof(struct conditions, older_than_ms), true, false},
    {"UNUSED-FOR", offsetof(struct conditions, unused_for_ms), true, false},
};

static int64_t value_of(const struct conditions *conditions, const struct condition *condition)
{
    return *(const int64_t *)((const char *)conditions + condition->offset);
}

/* A slip here deletes in 30 seconds what was meant for 30 days, or in 3 minutes what was meant for 3 months.
 */
static bool read_duration(const char *name, struct slice text, int64_t *value, struct buffer *error)
{
    bool is_valid = units_parse_duration(text, value);
    if (!is_valid && units_duration_ambiguity(text))
        buffer_printf(error, "%s: %s", name, units_duration_ambiguity(text));
    else if (!is_valid)
        buffer_printf(error, "%s needs a duration: a number with ms, s, m, h, d or w", name);
    else if (*value > 0 && !isalpha((unsigned char)text.data[text.size - 1]))
        buffer_printf(error, "%s %.*s is ambiguous without a unit: write %.*sd for days or %.*ss for seconds",
                      name, SLICE_SHOWN(text), SLICE_SHOWN(text), SLICE_SHOWN(text));
    else
        return true;
    return false;
}

static bool read_number(const char *name, struct slice text, int64_t *value, struct buffer *error)
{
    if (slice_to_integer(text, value) && *value >= 0)
        return true;
    buffer_printf(error, "%s needs an integer that is not negative", name);
    return false;
}

static bool read_value(const struct condition *condition, struct slice text, struct conditions *conditions,
                       struct buffer *error)
{
    int64_t value;
    if (!(condition->is_duration ? read_duration : read_number)(condition->name, text, &value, error))
        return false;
    int64_t *kept = (int64_t *)((char *)conditions + condition->offset);
    if (*kept == CONDITION_UNSET || (value < *kept) == condition->lower_is_stricter)
        *kept = value;
    return true;
}

enum condition_result condition_parse(struct args args, size_t *at, struct conditions *conditions,
                                      struct buffer *error)
{
    struct slice word = args.at[*at];
    if (slice_is(word, "UNSTAMPED") || slice_is(word, "TRUST-STAMPS")) {
        *(slice_is(word, "UNSTAMPED") ? &conditions->unstamped : &conditions->trusts_stamps) = true;
        ++*at;
        return CONDITION_READ;
    }
    for (size_t i = 0; i < COUNT_OF(table); i++) {
        if (!slice_is(word, table[i].name))
            continue;
        if (!read_value(&table[i], *at + 1 < args.count ? args.at[*at + 1] : SLICE(""), conditions, error))
            return CONDITION_INVALID;
        *at += 2;
        return CONDITION_READ;
    }
    return CONDITION_UNKNOWN;
}

bool conditions_agree_in_rule(const struct conditions *conditions, struct buffer *error)
{
    if (conditions->unstamped && (conditions->unused_for_ms <= 0 || conditions_any_on_writes(conditions)))
        buffer_printf(
            error, "UNSTAMPED needs UNUSED-FOR, above 0, as the only condition: the others ask for a stamp");
    else if (conditions->trusts_stamps && !conditions_any(conditions))
        buffer_printf(error, "TRUST-STAMPS needs a condition: OLDER-THAN, BELOW or LAG");
    else
        return true;
    return false;
}

/* Only for keys under a rule is the last use recorded, which is what reaches past the idle clock. */
bool conditions_agree(const struct conditions *conditions, struct buffer *error)
{
    if (conditions->unused_for_ms <= LONGEST_IDLE_MS)
        return conditions_agree_in_rule(conditions, error);
    buffer_printf(error,
                  "UNUSED-FOR takes at most 190 days in a command, as Redis's idle clock wraps at 194; "
                  "a sweep rule may ask for more");
    return false;
}

bool conditions_any_on_writes(const struct conditions *conditions)
{
    return conditions->below != CONDITION_UNSET || conditions->lag != CONDITION_UNSET ||
           conditions->older_than_ms != CONDITION_UNSET;
}

bool conditions_any(const struct conditions *conditions)
{
    return conditions_any_on_writes(conditions) || conditions->unused_for_ms != CONDITION_UNSET;
}

void conditions_format(const struct conditions *conditions, struct buffer *out)
{
    const char *separator = "";
    for (size_t i = 0; i < COUNT_OF(table); i++) {
        int64_t value = value_of(conditions, &table[i]);
        if (value == CONDITION_UNSET)
            continue;
        buffer_printf(out, "%s%s ", separator, table[i].name);
        if (table[i].is_duration)
            units_format_duration(value, out);
        else
            buffer_printf(out, "%" PRId64, value);
        separator = " ";
    }
    if (conditions->unstamped)
        buffer_printf(out, " UNSTAMPED");
    if (conditions->trusts_stamps)
        buffer_printf(out, " TRUST-STAMPS");
}

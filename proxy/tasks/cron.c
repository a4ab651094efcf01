#include "tasks/cron.h"

#include <ctype.h>
#include <time.h>

enum {
    LONGEST_EXPRESSION = 1024,
    MINUTE = 60,
    HOUR = 60 * MINUTE,
    DAY = 24 * HOUR,
    NAME_SIZE = 3,
};

static const struct field {
    const char *title;
    int least, most;
    const char *names; /* of the values from `least` on, three letters each */
} fields[CRON_FIELD_COUNT] = {
    [CRON_SECOND] = {"second", 0, 59, ""},
    [CRON_MINUTE] = {"minute", 0, 59, ""},
    [CRON_HOUR] = {"hour", 0, 23, ""},
    [CRON_DAY] = {"day of the month", 1, 31, ""},
    [CRON_MONTH] = {"month", 1, 12, "janfebmaraprmayjunjulaugsepoctnovdec"},
    [CRON_WEEKDAY] = {"day of the week", 0, 7, "sunmontuewedthufrisat"},
};

static const struct {
    const char *name, *expression;
} shorthands[] = {
    {"@yearly", "0 0 1 1 *"}, {"@annually", "0 0 1 1 *"}, {"@monthly", "0 0 1 * *"}, {"@weekly", "0 0 * * 0"},
    {"@daily", "0 0 * * *"},  {"@midnight", "0 0 * * *"}, {"@hourly", "0 * * * *"},
};

static bool allows(const struct cron *cron, enum cron_field field, int value)
{
    return cron->allowed[field] >> value & 1;
}

/* Reading */

static bool take_number(struct slice *rest, int *number)
{
    size_t digits = 0;
    for (*number = 0; digits < rest->size && digits < 4 && isdigit((unsigned char)rest->data[digits]);
         digits++)
        *number = *number * 10 + (rest->data[digits] - '0');
    *rest = slice_from(*rest, digits);
    return digits > 0;
}

static bool take_value(struct slice *rest, const struct field *field, int *value)
{
    *value = field->least;
    for (const char *name = field->names; *name && rest->size >= NAME_SIZE; name += NAME_SIZE, ++*value) {
        if (strncasecmp(rest->data, name, NAME_SIZE) == 0) {
            *rest = slice_from(*rest, NAME_SIZE);
            return true;
        }
    }
    return take_number(rest, value) && *value >= field->least && *value <= field->most;
}

/* Quartz and Spring write `?` for a day that does not matter. */
static bool take_star(struct slice *rest)
{
    return slice_take_prefix(rest, "*") || slice_take_prefix(rest, "?");
}

/* One item of a list: a star, a value or a range, perhaps with a step. A value with a step runs to the end.
 */
static bool take_item(struct slice *rest, const struct field *field, uint64_t *allowed)
{
    int first = field->least, last = field->most, step = 1;
    if (!take_star(rest)) {
        if (!take_value(rest, field, &first))
            return false;
        if (slice_take_prefix(rest, "-")) {
            if (!take_value(rest, field, &last))
                return false;
        } else if (!slice_starts_with(*rest, SLICE("/"))) {
            last = first;
        }
    }
    if (slice_take_prefix(rest, "/") && (!take_number(rest, &step) || step == 0))
        return false;
    if (field == &fields[CRON_WEEKDAY] && last == 0 && first > 0)
        last = field->most; /* fri-sun */
    for (int value = first; value <= last; value += step)
        *allowed |= UINT64_C(1) << value;
    return first <= last;
}

static bool read_field(struct slice text, const struct field *field, uint64_t *allowed)
{
    do {
        if (!take_item(&text, field, allowed))
            return false;
    } while (slice_take_prefix(&text, ","));
    return text.size == 0;
}

/* Returns how many words there are, and keeps as many as there are fields. */
static size_t split_words(struct slice text, struct slice words[CRON_FIELD_COUNT])
{
    size_t count = 0;
    for (size_t start = 0, end = 0; start < text.size; start = ++end) {
        while (end < text.size && !isspace((unsigned char)text.data[end]))
            end++;
        if (end > start && count++ < CRON_FIELD_COUNT)
            words[count - 1] = (struct slice){text.data + start, end - start};
    }
    return count;
}

/* In time every date falls on every weekday, so only a day that none of the months has can never come. */
static bool ever_fires(const struct cron *cron)
{
    static const int longest[] = {0, 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    int first_day = __builtin_ctzll(cron->allowed[CRON_DAY]);
    for (int month = 1; month <= 12; month++)
        if (allows(cron, CRON_MONTH, month) && first_day <= longest[month])
            return true;
    return cron->either_day;
}

static bool read_fields(struct slice words[CRON_FIELD_COUNT], struct cron *cron, struct buffer *error)
{
    *cron = (struct cron){0};
    for (const struct field *field = fields; field < fields + CRON_FIELD_COUNT; field++) {
        struct slice word = words[field - fields];
        if (!read_field(word, field, &cron->allowed[field - fields])) {
            buffer_printf(error,
                          "has '%.*s' for the %s, which takes values, rising ranges and steps from %d to %d",
                          SLICE_SHOWN(word), field->title, field->least, field->most);
            return false;
        }
    }
    cron->allowed[CRON_WEEKDAY] |= allows(cron, CRON_WEEKDAY, 7); /* Sunday has two numbers */
    cron->either_day = !take_star(&words[CRON_DAY]) && !take_star(&words[CRON_WEEKDAY]);
    if (!ever_fires(cron))
        buffer_printf(error, "never fires: none of its months has such a day");
    return ever_fires(cron);
}

bool cron_parse(struct slice text, struct cron *cron, struct buffer *error)
{
    if (text.size > LONGEST_EXPRESSION) {
        buffer_printf(error, "is longer than the limit of %d bytes", LONGEST_EXPRESSION);
        return false;
    }
    for (size_t i = 0; i < COUNT_OF(shorthands); i++)
        if (slice_is(text, shorthands[i].name))
            text = slice_of(shorthands[i].expression);

    struct slice words[CRON_FIELD_COUNT];
    size_t count = split_words(text, words);
    if (count == CRON_FIELD_COUNT - 1) {
        memmove(words + 1, words, count++ * sizeof *words);
        words[CRON_SECOND] = SLICE("0");
    }
    if (count == CRON_FIELD_COUNT)
        return read_fields(words, cron, error);
    buffer_printf(error, "needs five fields, or six with seconds first, and has %zu", count);
    return false;
}

/* Searching */

static bool allows_date(const struct cron *cron, const struct tm *date)
{
    bool day = allows(cron, CRON_DAY, date->tm_mday), weekday = allows(cron, CRON_WEEKDAY, date->tm_wday);
    return allows(cron, CRON_MONTH, date->tm_mon + 1) && (cron->either_day ? day || weekday : day && weekday);
}

/* Steps to the start of the next day, hour, minute or second, whichever is the largest that does not fit.
 * The longest wait, for a 29 February on one weekday, is 40 years. */
int64_t cron_next(const struct cron *cron, int64_t wall)
{
    for (;;) {
        struct tm at;
        gmtime_r(&(time_t){wall}, &at);
        if (!allows_date(cron, &at))
            wall += DAY - at.tm_hour * HOUR - at.tm_min * MINUTE - at.tm_sec;
        else if (!allows(cron, CRON_HOUR, at.tm_hour))
            wall += HOUR - at.tm_min * MINUTE - at.tm_sec;
        else if (!allows(cron, CRON_MINUTE, at.tm_min))
            wall += MINUTE - at.tm_sec;
        else if (!allows(cron, CRON_SECOND, at.tm_sec))
            wall++;
        else
            return wall;
    }
}

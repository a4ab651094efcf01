/* cron.c: crontab's expressions, with Quartz's L, W and #, on a wall clock that knows nothing of zones. */
#include "tasks/calendar.h"

#include <ctype.h>
#include <time.h>

enum {
    LONGEST_EXPRESSION = 1024,
    MINUTE = 60,
    HOUR = 60 * MINUTE,
    DAY = 24 * HOUR,
    NAME_SIZE = 3,
    SUNDAY = 0,
    MONDAY = 1,
    FRIDAY = 5,
    SATURDAY = 6,
    WEEK = 7,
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

static bool has(uint64_t set, int value)
{
    return set >> value & 1;
}

static bool allows(const struct cron *cron, enum cron_field field, int value)
{
    return has(cron->allowed[field], value);
}

/* Searching */

static int month_length(const struct tm *date)
{
    static const int lengths[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    int year = date->tm_year + 1900;
    return lengths[date->tm_mon] +
           (date->tm_mon == 1 && year % 4 == 0 && (year % 100 != 0 || year % 400 == 0));
}

/* Whether the date is the day from Monday to Friday that is nearest to `day`, within its month. */
static bool is_nearest_workday(const struct tm *date, int day)
{
    int ahead = day - date->tm_mday, last = month_length(date);
    if (day < 1 || day > last || date->tm_wday == SATURDAY || date->tm_wday == SUNDAY)
        return false;
    return ahead == 0 || (date->tm_wday == FRIDAY && (ahead == 1 || (ahead == 2 && day == last))) ||
           (date->tm_wday == MONDAY && (ahead == -1 || (ahead == -2 && day == 1)));
}

static bool allows_day(const struct cron *cron, const struct tm *date)
{
    int last = month_length(date);
    for (int day = 0; cron->nearest_workday >> day; day++)
        if (has(cron->nearest_workday, day) && is_nearest_workday(date, day ? day : last))
            return true;
    return allows(cron, CRON_DAY, date->tm_mday) || has(cron->before_last_day, last - date->tm_mday);
}

static bool allows_weekday(const struct cron *cron, const struct tm *date)
{
    return allows(cron, CRON_WEEKDAY, date->tm_wday) ||
           has(cron->nth_weekday[(date->tm_mday - 1) / WEEK + 1], date->tm_wday) ||
           (date->tm_mday + WEEK > month_length(date) && has(cron->nth_weekday[0], date->tm_wday));
}

/* Steps to the start of the next month, day, hour, minute or second, whichever is the largest that does not
 * fit. Returns a time from `end` on if none before it fits. */
static int64_t search(const struct cron *cron, int64_t wall, int64_t end)
{
    while (wall < end) {
        struct tm at;
        gmtime_r(&(time_t){wall}, &at);
        int64_t tomorrow = wall + DAY - (int64_t)at.tm_hour * HOUR - (int64_t)at.tm_min * MINUTE - at.tm_sec;
        bool day = allows_day(cron, &at), weekday = allows_weekday(cron, &at);
        if (!allows(cron, CRON_MONTH, at.tm_mon + 1))
            wall = tomorrow + (int64_t)(month_length(&at) - at.tm_mday) * DAY;
        else if (cron->either_day ? !day && !weekday : !day || !weekday)
            wall = tomorrow;
        else if (!allows(cron, CRON_HOUR, at.tm_hour))
            wall += HOUR - at.tm_min * MINUTE - at.tm_sec;
        else if (!allows(cron, CRON_MINUTE, at.tm_min))
            wall += MINUTE - at.tm_sec;
        else if (!allows(cron, CRON_SECOND, at.tm_sec))
            wall++;
        else
            break;
    }
    return wall;
}

/* The longest wait, for a 29 February on one weekday, is 40 years. */
int64_t cron_next(const struct cron *cron, int64_t wall)
{
    return search(cron, wall, INT64_MAX);
}

/* Within 28 years every date falls on every weekday. */
static bool ever_fires(const struct cron *cron)
{
    int64_t end = INT64_C(28) * 366 * DAY;
    return search(cron, 0, end) < end;
}

bool cron_fits_every_hour(const struct cron *cron)
{
    return __builtin_popcountll(cron->allowed[CRON_HOUR]) == DAY / HOUR;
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

/* What reading an expression has found so far. */
struct reading {
    struct cron *cron;
    const struct field *overstepped; /* a field with a step that is longer than the whole field */
};

/* Quartz and Spring write `?` for a day that does not matter. */
static bool take_star(struct slice *rest)
{
    return slice_take_prefix(rest, "*") || slice_take_prefix(rest, "?");
}

static void add(uint64_t *set, int value)
{
    *set |= UINT64_C(1) << value;
}

/* L, L-3, LW or 15W. Takes nothing unless it is one of these. */
static bool take_special_day(struct slice *text, struct cron *cron)
{
    struct slice rest = *text;
    int day = 0;
    bool is_last = slice_take_prefix(&rest, "L");
    if (!is_last && !take_value(&rest, &fields[CRON_DAY], &day))
        return false;
    if (slice_take_prefix(&rest, "W"))
        add(&cron->nearest_workday, day);
    else if (is_last && (!slice_take_prefix(&rest, "-") || (take_number(&rest, &day) && day <= 30)))
        add(&cron->before_last_day, day);
    else
        return false;
    *text = rest;
    return true;
}

/* 5L or MON#2, likewise. */
static bool take_special_weekday(struct slice *text, struct cron *cron)
{
    struct slice rest = *text;
    int weekday = 0, nth = 0;
    if (!take_value(&rest, &fields[CRON_WEEKDAY], &weekday))
        return false;
    if (!slice_take_prefix(&rest, "L") &&
        !(slice_take_prefix(&rest, "#") && take_number(&rest, &nth) && nth >= 1 && nth <= 5))
        return false;
    add(&cron->nth_weekday[nth], weekday % WEEK);
    *text = rest;
    return true;
}

/* A star, a value or a range, perhaps with a step. A value with a step runs to the end, and a range that
 * falls wraps around. */
static bool take_range(struct slice *rest, const struct field *field, struct reading *reading)
{
    int first = field->least, last = field->most, step = 1;
    int size = field == &fields[CRON_WEEKDAY] ? WEEK : field->most - field->least + 1; /* 7 is 0 again */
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
    if (step > size)
        reading->overstepped = field;
    for (int value = first; value <= (last < first ? last + size : last); value += step)
        add(&reading->cron->allowed[field - fields], field->least + (value - field->least) % size);
    return true;
}

/* Not the number of a step, nor the one after #. */
static bool has_numbered_value(struct slice text)
{
    for (size_t i = 0; i < text.size; i++)
        if (isdigit((unsigned char)text.data[i]) &&
            (i == 0 || text.data[i - 1] == ',' || text.data[i - 1] == '-'))
            return true;
    return false;
}

static bool read_field(struct slice text, const struct field *field, struct reading *reading)
{
    do {
        bool is_special = (field == &fields[CRON_DAY] && take_special_day(&text, reading->cron)) ||
                          (field == &fields[CRON_WEEKDAY] && take_special_weekday(&text, reading->cron));
        if (!is_special && !take_range(&text, field, reading))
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

/* Refuses what would run, but not when someone who knows another scheduler expects it to. */
static void check_meaning(const struct slice words[CRON_FIELD_COUNT], const struct reading *reading,
                          struct buffer *error)
{
    for (int field = 0; field < CRON_FIELD_COUNT; field++) {
        if (field != CRON_DAY && field != CRON_WEEKDAY && slice_contains(words[field], SLICE("?"))) {
            buffer_printf(error,
                          "has '?' for the %s, and only the day fields take it. Six fields start with the "
                          "second: if this is from AWS, leave out the year at its end",
                          fields[field].title);
            return;
        }
    }
    if (reading->overstepped)
        buffer_printf(error,
                      "has a step that is longer than the whole range of the %s, so it would not fire at "
                      "that interval; use EVERY",
                      reading->overstepped->title);
    else if (slice_contains(words[CRON_DAY], SLICE("?")) && has_numbered_value(words[CRON_WEEKDAY]))
        buffer_printf(error,
                      "has a day of the week by number beside '?': Quartz and AWS count from Sunday as "
                      "1, and crontab from Sunday as 0. Write its name, such as MON or FRIL");
}

static bool read_fields(struct slice words[CRON_FIELD_COUNT], bool is_stored, struct cron *cron,
                        struct buffer *error)
{
    static const char *const specials[CRON_FIELD_COUNT] = {
        [CRON_DAY] = ", or L, L-3, LW or 15W", [CRON_WEEKDAY] = ", or 5L or MON#2"};
    *cron = (struct cron){0};
    struct reading reading = {cron, NULL};
    for (int i = 0; i < CRON_FIELD_COUNT; i++) {
        if (!read_field(words[i], &fields[i], &reading)) {
            buffer_printf(error,
                          "has '%.*s' for the %s, which takes values, ranges and steps from %d to %d%s",
                          SLICE_SHOWN(words[i]), fields[i].title, fields[i].least, fields[i].most,
                          specials[i] ? specials[i] : "");
            return false;
        }
    }
    if (!is_stored)
        check_meaning(words, &reading, error);
    cron->either_day = !take_star(&words[CRON_DAY]) && !take_star(&words[CRON_WEEKDAY]);
    if (buffer_size(error) == 0 && !ever_fires(cron))
        buffer_printf(error, "never fires: none of its months has such a day");
    return buffer_size(error) == 0;
}

bool cron_parse(struct slice text, bool is_stored, struct cron *cron, struct buffer *error)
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
        return read_fields(words, is_stored, cron, error);
    buffer_printf(error, "needs five fields, or six with seconds first, and has %zu", count);
    return false;
}

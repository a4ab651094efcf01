#include "tasks/syntax.h"

#include "settings/units.h"

#include <math.h>
#include <stdlib.h>

enum {
    LONGEST_TEXT = 64 * 1024,
    LONGEST_NUMBER = 64,
};

bool syntax_refuse(struct buffer *error, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    buffer_append(error, SLICE("ERR "));
    buffer_vprintf(error, format, values);
    va_end(values);
    return false;
}

void syntax_fail(struct request *request, struct buffer *error)
{
    request_fail(request, "%.*s", (int)buffer_size(error), buffer_slice(error).data);
    buffer_free(error);
}

static const struct option *find_option(const struct option *option, struct slice word, const char **name)
{
    for (; option->names[0]; option++)
        for (size_t i = 0; i < COUNT_OF(option->names) && (*name = option->names[i]); i++)
            if (slice_is(word, *name))
                return option;
    return NULL;
}

bool syntax_read(struct args args, size_t first, const struct option *table, struct given *given,
                 struct buffer *error)
{
    for (size_t i = first; i < args.count; i++) {
        const char *name = NULL;
        const struct option *option = find_option(table, args.at[i], &name);
        if (!option)
            return syntax_refuse(error, "syntax error: unknown option '%.*s'", SLICE_SHOWN(args.at[i]));
        const char *earlier = given[option - table].name;
        if (earlier == name)
            return syntax_refuse(error, "syntax error: %s is given twice", name);
        if (earlier)
            return syntax_refuse(error, "syntax error: %s and %s options at the same time are not compatible",
                                 earlier, name);
        if (option->takes_value && ++i == args.count)
            return syntax_refuse(error, "syntax error: %s needs a value", name);
        given[option - table] = (struct given){name, args.at[i]};
    }
    return true;
}

bool syntax_gave(struct given given, const char *name)
{
    return given.name && strcmp(given.name, name) == 0;
}

/* As programs print a float, which may be with an exponent; but not as `inf`, `nan` or in hexadecimal. */
static bool read_decimal(struct slice text, long double *number)
{
    if (text.size == 0 || text.size > LONGEST_NUMBER)
        return false;
    char digits[LONGEST_NUMBER + 1] = {0}, *end = NULL;
    memcpy(digits, text.data, text.size);
    *number = strtold(digits, &end);
    return end == digits + text.size && strspn(digits, "0123456789.eE+-") == text.size;
}

int64_t syntax_seconds_to_ms(long double seconds)
{
    return seconds > 0 ? (llroundl(seconds * 1e6L) + 999) / 1000 : 0;
}

bool syntax_read_deadline(struct given given, struct deadline *deadline, struct buffer *error)
{
    if (!given.name)
        return true;
    bool in_seconds = given.name[0] == 'E', absolute = strstr(given.name, "AT") != NULL;
    int64_t whole = 0, most = (absolute ? LATEST_DEADLINE_MS : LONGEST_DELAY_MS) / (in_seconds ? 1000 : 1);
    long double time = 0;
    if (slice_to_integer(given.value, &whole))
        time = (long double)whole;
    else if (!in_seconds || !read_decimal(given.value, &time))
        return syntax_refuse(error, "%s value is not an integer%s or out of range", given.name,
                             in_seconds ? " or a fraction," : "");
    if (time > (long double)most || (absolute && time < 0))
        return syntax_refuse(error, "invalid expire time: %s must be %s %lld", given.name,
                             absolute ? "between 0 and" : "at most", (long long)most);
    *deadline = (struct deadline){in_seconds || time < 0 ? syntax_seconds_to_ms(time) : whole, absolute};
    return true;
}

bool syntax_read_duration(struct given given, int64_t least_ms, int64_t *ms, struct buffer *error)
{
    if (!given.name || (units_parse_duration(given.value, ms) && *ms >= least_ms && *ms <= LONGEST_DELAY_MS))
        return true;
    return syntax_refuse(error,
                         "%s value is not a duration from %lldms to 100 years, such as 500ms, 30s or 2h",
                         given.name, (long long)least_ms);
}

bool syntax_read_integer(struct given given, int64_t least, int64_t most, int64_t *integer,
                         struct buffer *error)
{
    if (!given.name || (slice_to_integer(given.value, integer) && *integer >= least && *integer <= most))
        return true;
    return syntax_refuse(error, "%s value is not an integer from %lld to %lld", given.name, (long long)least,
                         (long long)most);
}

bool syntax_read_number(struct given given, int least, int most, double *number, struct buffer *error)
{
    long double read = 0;
    if (!given.name)
        return true;
    if (!read_decimal(given.value, &read) || read < least || read > most)
        return syntax_refuse(error, "%s value is not a number from %d to %d", given.name, least, most);
    *number = (double)read;
    return true;
}

const char *syntax_state_named(struct slice word)
{
    static const char *const states[] = {"pending", "delivered", "dead"};
    for (size_t i = 0; i < COUNT_OF(states); i++)
        if (slice_is(word, states[i]))
            return states[i];
    return NULL;
}

bool syntax_check_size(const char *what, struct slice text, struct buffer *error)
{
    return text.size <= LONGEST_TEXT ||
           syntax_refuse(error, "the %s is longer than the limit of %d bytes", what, LONGEST_TEXT);
}

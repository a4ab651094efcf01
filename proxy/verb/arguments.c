#include "verb/arguments.h"

#include "base/glob.h"
#include "settings/units.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

enum {
    FIRST_ARGUMENT = 2, /* after the verb and its subcommand */
    LONGEST_NUMBER = 64,
    MOST_OPTIONS = 2048, /* in one command; only those that repeat can reach it */
};

/* The declaration */

size_t arguments_group_size(const struct argument *first)
{
    size_t size = 1;
    while (first[size].flags & ARGUMENT_OR)
        size++;
    return size;
}

bool argument_is_required(const struct argument *first)
{
    return first->token ? first->flags & ARGUMENT_REQUIRED : !(first->flags & ARGUMENT_OPTIONAL);
}

static size_t value_count_of(const struct argument *argument)
{
    return argument->type == ARGUMENT_FLAG ? 0 : argument->second ? 2 : 1;
}

static const char *label_of(const struct argument *argument)
{
    return argument->token ? argument->token : argument->name;
}

int arguments_arity(const struct argument *list)
{
    int least = FIRST_ARGUMENT;
    bool is_exact = true;
    for (; !argument_is_last(list); list += arguments_group_size(list)) {
        if (argument_is_required(list))
            least += (list->token != NULL) + (list->flags & ARGUMENT_REST ? 0 : (int)value_count_of(list));
        is_exact &= !list->token && !(list->flags & (ARGUMENT_OPTIONAL | ARGUMENT_REPEATS));
    }
    return is_exact ? least : -least;
}

static void write_values(const struct argument *argument, struct buffer *out)
{
    buffer_printf(out, argument->type == ARGUMENT_CHOICE ? "(%s)" : "<%s>", argument->name);
    if (argument->second)
        buffer_printf(out, " <%s>", argument->second);
}

static void write_one_usage(const struct argument *argument, struct buffer *out)
{
    if (argument->token)
        buffer_printf(out, "%s%s", argument->token, argument->name ? " " : "");
    if (argument->name)
        write_values(argument, out);
    if (argument->flags & ARGUMENT_REST || (argument->flags & ARGUMENT_REPEATS && !argument->token)) {
        buffer_printf(out, " [");
        write_values(argument, out);
        buffer_printf(out, " ...]");
    } else if (argument->flags & ARGUMENT_REPEATS) {
        buffer_printf(out, " ...");
    }
}

void arguments_write_usage(const struct argument *list, struct buffer *out)
{
    for (size_t size; !argument_is_last(list); list += size) {
        size = arguments_group_size(list);
        const char *brackets = !argument_is_required(list) ? "[]" : size > 1 ? "()" : "";
        buffer_printf(out, " %.1s", brackets);
        for (size_t i = 0; i < size; i++) {
            buffer_printf(out, "%s", i ? "|" : "");
            write_one_usage(&list[i], out);
        }
        buffer_printf(out, "%s", brackets[0] ? brackets + 1 : "");
    }
}

/* Values */

static PRINTF_LIKE(2) bool refuse(struct buffer *error, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    buffer_vprintf(error, format, values);
    va_end(values);
    return false;
}

bool argument_read_number(struct slice text, long double *number)
{
    if (text.size == 0 || text.size > LONGEST_NUMBER)
        return false;
    char digits[LONGEST_NUMBER + 1] = {0}, *end = NULL;
    memcpy(digits, text.data, text.size);
    *number = strtold(digits, &end);
    return end == digits + text.size && strspn(digits, "0123456789.eE+-") == text.size;
}

static bool is_in_range(const struct argument *argument, long double value)
{
    return value >= argument->least && value <= (argument->most ? argument->most : INT64_MAX);
}

static bool refuse_range(const struct argument *argument, const char *kind, struct buffer *error)
{
    refuse(error, "%s value is not %s ", label_of(argument), kind);
    if (argument->most)
        return refuse(error, "from %" PRId64 " to %" PRId64, argument->least, argument->most);
    return refuse(error, "of %" PRId64 " or more", argument->least);
}

static bool read_duration(const struct argument *argument, struct slice text, int64_t *ms,
                          struct buffer *error)
{
    if (units_parse_duration(text, ms) && is_in_range(argument, (long double)*ms))
        return true;
    if (units_duration_ambiguity(text))
        return refuse(error, "%s %.*s: %s", label_of(argument), SLICE_SHOWN(text),
                      units_duration_ambiguity(text));
    refuse(error, "%s value is not a duration from ", label_of(argument));
    units_format_duration(argument->least, error);
    refuse(error, argument->most ? " to " : " on");
    if (argument->most)
        units_format_duration(argument->most, error);
    return refuse(error, ", such as 500ms, 30s or 2h");
}

static bool read_choice(const struct argument *argument, struct slice text, int64_t *place,
                        struct buffer *error)
{
    assert(argument->name);
    struct slice choices = slice_of(argument->name), choice;
    for (*place = 0; slice_split(&choices, '|', &choice); ++*place)
        if (choice.size == text.size && strncasecmp(choice.data, text.data, text.size) == 0)
            return true;
    return refuse(error, "%s takes one of %s, not '%.*s'", label_of(argument), argument->name,
                  SLICE_SHOWN(text));
}

static bool check_size(const struct argument *argument, struct slice text, struct buffer *error)
{
    int64_t most = argument->type == ARGUMENT_PATTERN ? GLOB_LONGEST : argument->most;
    const char *article = argument->token ? "" : "the ";
    if (most && (int64_t)text.size > most)
        return refuse(error, "%s%s is longer than the limit of %" PRId64 " bytes", article,
                      label_of(argument), most);
    return (int64_t)text.size >= argument->least ||
           refuse(error, "%s%s must not be empty", article, label_of(argument));
}

static bool read_value(struct given_argument *found, struct slice text, struct buffer *error)
{
    const struct argument *argument = found->argument;
    long double number = 0;
    found->text = text;
    switch (argument->type) {
    case ARGUMENT_INTEGER:
        return (slice_to_integer(text, &found->integer) &&
                is_in_range(argument, (long double)found->integer)) ||
               refuse_range(argument, "an integer", error);
    case ARGUMENT_NUMBER:
        if (!argument_read_number(text, &number) || !is_in_range(argument, number))
            return refuse_range(argument, "a number", error);
        found->number = (double)number;
        return true;
    case ARGUMENT_DURATION:
        return read_duration(argument, text, &found->integer, error);
    case ARGUMENT_CHOICE:
        return read_choice(argument, text, &found->integer, error);
    default:
        return check_size(argument, text, error);
    }
}

/* A call */

struct reading {
    const struct argument *list;
    struct args call;
    size_t at;
    struct buffer *found, *error;
};

static const struct given_argument *first_found(const struct buffer *found)
{
    return (const struct given_argument *)(const void *)buffer_slice(found).data;
}

static size_t found_count(const struct buffer *found)
{
    return buffer_size(found) / sizeof(struct given_argument);
}

static const struct argument *option_at(const struct reading *reading, size_t at)
{
    for (const struct argument *argument = reading->list; !argument_is_last(argument); argument++)
        if (argument->token && slice_is(reading->call.at[at], argument->token))
            return argument;
    return NULL;
}

/* The values are read backwards, so that the first is the one that stays. */
static bool take_values(struct reading *reading, const struct argument *argument, size_t count)
{
    struct given_argument found = {argument, .values = {reading->call.at + reading->at, count}};
    reading->at += count;
    while (count > 0)
        if (!read_value(&found, found.values.at[--count], reading->error))
            return false;
    buffer_append(reading->found, (struct slice){(const char *)&found, sizeof found});
    return true;
}

static bool read_positional(struct reading *reading, const struct argument *argument)
{
    size_t width = value_count_of(argument), left = reading->call.count - reading->at;
    size_t count = argument_is_required(argument) ? width : 0;
    while (count < left && (count == 0 || argument->flags & ARGUMENT_REPEATS) &&
           !option_at(reading, reading->at + count))
        count += width;
    if (count > left)
        return refuse(reading->error, "wrong number of arguments: each %s needs its %s", argument->name,
                      argument->second ? argument->second : "value");
    return count == 0 || take_values(reading, argument, count);
}

static const struct argument *group_of(const struct argument *argument)
{
    while (argument->flags & ARGUMENT_OR)
        argument--;
    return argument;
}

static const struct argument *found_in_group(const struct reading *reading, const struct argument *group)
{
    const struct given_argument *found = first_found(reading->found);
    for (size_t i = 0; i < found_count(reading->found); i++)
        if (group_of(found[i].argument) == group)
            return found[i].argument;
    return NULL;
}

static bool has_options(const struct argument *list)
{
    while (!argument_is_last(list) && !list->token)
        list++;
    return list->token != NULL;
}

static bool read_option(struct reading *reading)
{
    struct buffer *error = reading->error;
    const struct argument *option = option_at(reading, reading->at);
    if (!option && !has_options(reading->list))
        return refuse(error, "wrong number of arguments: '%.*s' is one too many",
                      SLICE_SHOWN(reading->call.at[reading->at]));
    if (!option)
        return refuse(error, "syntax error: unknown option '%.*s'",
                      SLICE_SHOWN(reading->call.at[reading->at]));
    const struct argument *earlier = found_in_group(reading, group_of(option));
    if (earlier == option && !(option->flags & ARGUMENT_REPEATS))
        return refuse(error, "syntax error: %s is given twice", option->token);
    if (earlier && earlier != option)
        return refuse(error, "syntax error: %s and %s options at the same time are not compatible",
                      earlier->token, option->token);
    if (found_count(reading->found) >= MOST_OPTIONS)
        return refuse(error, "a command may have at most %d options", MOST_OPTIONS);
    size_t left = reading->call.count - ++reading->at;
    size_t count = option->flags & ARGUMENT_REST ? left : value_count_of(option);
    return count <= left ? take_values(reading, option, count)
                         : refuse(error, "syntax error: %s needs a value", option->token);
}

static bool check_required(const struct reading *reading, const struct argument *group)
{
    if (!(group->flags & ARGUMENT_REQUIRED) || found_in_group(reading, group))
        return true;
    size_t size = arguments_group_size(group);
    refuse(reading->error, "syntax error: ");
    for (size_t i = 0; i < size; i++)
        refuse(reading->error, "%s%s", i == 0 ? "" : i + 1 == size ? " or " : ", ", group[i].token);
    return refuse(reading->error, " is needed");
}

bool arguments_read(const struct argument *list, struct args call, struct buffer *found, struct buffer *error)
{
    struct reading reading = {list, call, FIRST_ARGUMENT, found, error};
    bool is_valid = true;
    for (const struct argument *argument = list; is_valid && argument->name && !argument->token; argument++)
        is_valid = read_positional(&reading, argument);
    while (is_valid && reading.at < call.count)
        is_valid = read_option(&reading);
    for (const struct argument *argument = list; is_valid && !argument_is_last(argument); argument++)
        is_valid = check_required(&reading, argument);
    return is_valid;
}

/* For handlers */

static const struct given_argument *find_from(const struct request *request, size_t first, const char *token)
{
    const struct given_argument *found = first_found(&request->given);
    for (size_t i = first; i < found_count(&request->given); i++)
        if (strcmp(label_of(found[i].argument), token) == 0)
            return &found[i];
    return NULL;
}

const struct given_argument *given(const struct request *request, const char *token)
{
    return find_from(request, 0, token);
}

const struct given_argument *given_again(const struct request *request, const struct given_argument *earlier)
{
    return find_from(request, (size_t)(earlier - first_found(&request->given)) + 1, earlier->argument->token);
}

struct slice given_text(const struct request *request, const char *token, struct slice otherwise)
{
    const struct given_argument *found = given(request, token);
    return found ? found->text : otherwise;
}

int64_t given_integer(const struct request *request, const char *token, int64_t otherwise)
{
    const struct given_argument *found = given(request, token);
    return found ? found->integer : otherwise;
}

/* Rules spell their conditions in the same way, so the settings' parser reads them. */
bool given_conditions(struct request *request, struct conditions *conditions)
{
    const struct given_argument *found = first_found(&request->given);
    struct buffer error = {0};
    bool is_valid = true;
    *conditions = NO_CONDITIONS;
    for (size_t i = 0; is_valid && i < found_count(&request->given); i++) {
        size_t at = (size_t)(found[i].values.at - request->args.at) - 1;
        is_valid = !found[i].argument->token ||
                   condition_parse(request->args, &at, conditions, &error) != CONDITION_INVALID;
    }
    is_valid = is_valid && conditions_agree(conditions, &error);
    if (!is_valid)
        request_fail(request, "ERR %.*s", (int)buffer_size(&error), buffer_slice(&error).data);
    buffer_free(&error);
    return is_valid;
}

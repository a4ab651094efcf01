/* schedule_parse.c: the options of TIMEOUT SET. */
#include "timeouts/actions/schedule.h"

#include "settings/settings.h"
#include "settings/units.h"

#include <stdlib.h>

#define LONGEST_DELAY_MS (INT64_C(100) * 365 * 86400 * 1000)

enum {
    DEFAULT_ATTEMPTS = 10,
    MOST_ATTEMPTS = 1000000,
    LARGEST_BACKOFF = 1000,
};

/* At most one option of a group may be given. */
enum group {
    GROUP_DEADLINE,
    GROUP_QUEUE,
    GROUP_CONDITION,
    GROUP_PAYLOAD,
    GROUP_RAW,
    GROUP_RETRY,
    GROUP_BACKOFF,
    GROUP_ATTEMPTS,
    GROUP_EVERY,
    GROUP_COUNT,
};

struct option {
    const char *name;
    enum group group;
    bool takes_value;
    bool second_form; /* of its group: a Unix time, a stream, XX */
    int64_t unit_ms;
};

static const struct option options[] = {
    {"EX", GROUP_DEADLINE, .takes_value = true, .unit_ms = 1000},
    {"PX", GROUP_DEADLINE, .takes_value = true, .unit_ms = 1},
    {"EXAT", GROUP_DEADLINE, .takes_value = true, .second_form = true, .unit_ms = 1000},
    {"PXAT", GROUP_DEADLINE, .takes_value = true, .second_form = true, .unit_ms = 1},
    {"QUEUE", GROUP_QUEUE, .takes_value = true},
    {"STREAM", GROUP_QUEUE, .takes_value = true, .second_form = true},
    {"NX", GROUP_CONDITION, .takes_value = false},
    {"XX", GROUP_CONDITION, .takes_value = false, .second_form = true},
    {"PAYLOAD", GROUP_PAYLOAD, .takes_value = true},
    {"RAW", GROUP_RAW, .takes_value = false},
    {"RETRY", GROUP_RETRY, .takes_value = true},
    {"BACKOFF", GROUP_BACKOFF, .takes_value = true},
    {"ATTEMPTS", GROUP_ATTEMPTS, .takes_value = true},
    {"EVERY", GROUP_EVERY, .takes_value = true},
};

/* What the command says for one group. The option is NULL if it says nothing. */
struct given {
    const struct option *option;
    struct slice value;
};

static bool PRINTF_LIKE(2) refuse(struct buffer *error, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    buffer_append(error, SLICE("ERR "));
    buffer_vprintf(error, format, values);
    va_end(values);
    return false;
}

static const struct option *find_option(struct slice name)
{
    for (size_t i = 0; i < COUNT_OF(options); i++)
        if (slice_is(name, options[i].name))
            return &options[i];
    return NULL;
}

static bool gather(struct args args, struct given *given, struct buffer *error)
{
    for (size_t i = 3; i < args.count; i++) {
        const struct option *option = find_option(args.at[i]);
        if (!option)
            return refuse(error, "syntax error: unknown option '%.*s'", SLICE_SHOWN(args.at[i]));
        const struct option *earlier = given[option->group].option;
        if (earlier == option)
            return refuse(error, "syntax error: %s is given twice", option->name);
        if (earlier)
            return refuse(error, "syntax error: %s and %s options at the same time are not compatible",
                          earlier->name, option->name);
        if (option->takes_value && ++i == args.count)
            return refuse(error, "syntax error: %s needs a value", option->name);
        given[option->group] = (struct given){option, args.at[i]};
    }
    return true;
}

static bool check_combination(const struct given *given, struct buffer *error)
{
    if (given[GROUP_RAW].option && given[GROUP_RETRY].option)
        return refuse(error,
                      "RAW and RETRY options at the same time are not compatible: a RAW element has no "
                      "room for a token");
    if (given[GROUP_RAW].option && !given[GROUP_PAYLOAD].option)
        return refuse(error, "syntax error: RAW needs a PAYLOAD");
    const struct option *tuning = given[given[GROUP_BACKOFF].option ? GROUP_BACKOFF : GROUP_ATTEMPTS].option;
    if (tuning && !given[GROUP_RETRY].option)
        return refuse(error, "syntax error: %s needs RETRY", tuning->name);
    return true;
}

static bool read_deadline(struct given given, int64_t *time_ms, struct buffer *error)
{
    const struct option *option = given.option;
    if (!option)
        return refuse(error, "syntax error: a deadline is needed: EX, PX, EXAT or PXAT");
    int64_t most = (option->second_form ? LATEST_DEADLINE_MS : LONGEST_DELAY_MS) / option->unit_ms, time = 0;
    if (!slice_to_integer(given.value, &time))
        return refuse(error, "%s value is not an integer or out of range", option->name);
    if (time < 0 || time > most)
        return refuse(error, "invalid expire time in 'timeout|set' command: %s must be between 0 and %lld",
                      option->name, (long long)most);
    *time_ms = time * option->unit_ms;
    return true;
}

static bool read_duration(struct given given, int64_t *duration_ms, struct buffer *error)
{
    if (!given.option || (units_parse_duration(given.value, duration_ms) && *duration_ms > 0 &&
                          *duration_ms <= LONGEST_DELAY_MS))
        return true;
    return refuse(error, "%s value is not a duration from 1ms to 100 years, such as 500ms, 30s or 2h",
                  given.option->name);
}

static bool read_backoff(struct given given, double *factor, struct buffer *error)
{
    if (!given.option)
        return true;
    char *text = alloc_copy(given.value.data, given.value.size), *end = NULL;
    *factor = strtod(text, &end);
    bool plain = end == text + given.value.size && strspn(text, "0123456789.") == given.value.size;
    free(text);
    if (plain && *factor >= 1 && *factor <= LARGEST_BACKOFF)
        return true;
    return refuse(error, "BACKOFF value is not a number from 1 to %d", LARGEST_BACKOFF);
}

static bool read_attempts(struct given given, int64_t *attempts, struct buffer *error)
{
    if (!given.option ||
        (slice_to_integer(given.value, attempts) && *attempts >= 1 && *attempts <= MOST_ATTEMPTS))
        return true;
    return refuse(error, "ATTEMPTS value is not an integer from 1 to %d", MOST_ATTEMPTS);
}

static bool has_second_form(struct given given)
{
    return given.option && given.option->second_form;
}

bool schedule_parse(struct args args, struct schedule *schedule, struct buffer *error)
{
    struct given given[GROUP_COUNT] = {[GROUP_QUEUE].value = settings->timeout_queue};
    if (!gather(args, given, error) || !check_combination(given, error))
        return false;
    *schedule = (struct schedule){
        .id = args.at[2],
        .absolute = has_second_form(given[GROUP_DEADLINE]),
        .queue = given[GROUP_QUEUE].value,
        .stream = has_second_form(given[GROUP_QUEUE]),
        .payload = given[GROUP_PAYLOAD].value,
        .raw = given[GROUP_RAW].option != NULL,
        .only_if_new = given[GROUP_CONDITION].option && !has_second_form(given[GROUP_CONDITION]),
        .only_if_present = has_second_form(given[GROUP_CONDITION]),
        .backoff = 1,
        .attempts = DEFAULT_ATTEMPTS,
    };
    return read_deadline(given[GROUP_DEADLINE], &schedule->time_ms, error) &&
           read_duration(given[GROUP_EVERY], &schedule->every_ms, error) &&
           read_duration(given[GROUP_RETRY], &schedule->retry_ms, error) &&
           read_backoff(given[GROUP_BACKOFF], &schedule->backoff, error) &&
           read_attempts(given[GROUP_ATTEMPTS], &schedule->attempts, error) &&
           schedule_check(schedule, error);
}

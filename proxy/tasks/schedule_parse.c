/* schedule_parse.c: the options of TIMEOUT SET. */
#include "tasks/schedule.h"

#include "settings/settings.h"
#include "tasks/calendar.h"
#include "tasks/clock.h"

enum {
    DEFAULT_ATTEMPTS = 10,
    LARGEST_BACKOFF = 1000,
};

enum {
    DEADLINE,
    QUEUE,
    CONDITION,
    PAYLOAD,
    RAW,
    RIGHT,
    RETRY,
    BACKOFF,
    ATTEMPTS,
    MAXDELAY,
    JITTER,
    EVERY,
    TZ,
    NOOVERLAP,
    OPTION_COUNT,
};

static const struct option options[OPTION_COUNT + 1] = {
    [DEADLINE] = {{DEADLINE_NAMES, "CRON"}, true},
    [QUEUE] = {{"QUEUE", "STREAM"}, true},
    [CONDITION] = {{"NX", "XX"}, false},
    [PAYLOAD] = {{"PAYLOAD"}, true},
    [RAW] = {{"RAW"}, false},
    [RIGHT] = {{"RIGHT"}, false},
    [RETRY] = {{"RETRY"}, true},
    [BACKOFF] = {{"BACKOFF"}, true},
    [ATTEMPTS] = {{"ATTEMPTS"}, true},
    [MAXDELAY] = {{"MAXDELAY"}, true},
    [JITTER] = {{"JITTER"}, true},
    [EVERY] = {{"EVERY"}, true},
    [TZ] = {{"TZ"}, true},
    [NOOVERLAP] = {{"NOOVERLAP"}, false},
};

static bool check_combination(const struct given *given, struct buffer *error)
{
    static const int need_retry[] = {BACKOFF, ATTEMPTS, MAXDELAY, JITTER, NOOVERLAP};
    bool cron = syntax_gave(given[DEADLINE], "CRON");
    if (given[RAW].name && given[RETRY].name)
        return syntax_refuse(error,
                             "RAW and RETRY options at the same time are not compatible: a RAW element "
                             "has no room for a token");
    if (given[RAW].name && !given[PAYLOAD].name)
        return syntax_refuse(error, "syntax error: RAW needs a PAYLOAD");
    for (size_t i = 0; i < COUNT_OF(need_retry); i++)
        if (given[need_retry[i]].name && !given[RETRY].name)
            return syntax_refuse(error, "syntax error: %s needs RETRY", given[need_retry[i]].name);
    if (given[NOOVERLAP].name && !given[EVERY].name && !cron)
        return syntax_refuse(error, "syntax error: NOOVERLAP needs EVERY or CRON");
    if (given[TZ].name && !cron)
        return syntax_refuse(error, "syntax error: TZ needs CRON");
    if (given[EVERY].name && cron)
        return syntax_refuse(error,
                             "syntax error: CRON and EVERY options at the same time are not compatible");
    if (given[RIGHT].name && syntax_gave(given[QUEUE], "STREAM"))
        return syntax_refuse(error,
                             "syntax error: STREAM and RIGHT options at the same time are not compatible");
    if (!given[DEADLINE].name)
        return syntax_refuse(error, "syntax error: a deadline is needed: EX, PX, EXAT or PXAT, or else CRON");
    return true;
}

static bool read_first_deadline(const struct given *given, struct schedule *schedule, struct buffer *error)
{
    if (!syntax_gave(given[DEADLINE], "CRON"))
        return syntax_read_deadline(given[DEADLINE], &schedule->deadline, error);
    schedule->cron = given[DEADLINE].value;
    schedule->zone = given[TZ].name ? given[TZ].value : CALENDAR_DEFAULT_ZONE;
    schedule->clock_guess_ms = redis_clock_guess_ms();
    schedule->deadline.absolute = true;
    return calendar_next_tick(schedule->cron, schedule->zone, schedule->clock_guess_ms,
                              &schedule->deadline.ms, error) == CALENDAR_FOUND;
}

bool schedule_parse(struct args args, struct schedule *schedule, struct buffer *error)
{
    struct given given[OPTION_COUNT] = {[QUEUE].value = settings->timeout_queue};
    if (!syntax_read(args, 3, options, given, error) || !check_combination(given, error))
        return false;
    enum target_kind list_kind = given[RIGHT].name ? TARGET_LIST_RIGHT : TARGET_LIST;
    *schedule = (struct schedule){
        .id = args.at[2],
        .queue = given[QUEUE].value,
        .target_kind = syntax_gave(given[QUEUE], "STREAM") ? TARGET_STREAM : list_kind,
        .payload = given[PAYLOAD].value,
        .raw = given[RAW].name != NULL,
        .only_if_new = syntax_gave(given[CONDITION], "NX"),
        .only_if_present = syntax_gave(given[CONDITION], "XX"),
        .no_overlap = given[NOOVERLAP].name != NULL,
        .backoff = 1,
        .attempts = DEFAULT_ATTEMPTS,
    };
    return read_first_deadline(given, schedule, error) &&
           syntax_read_duration(given[EVERY], 1, &schedule->every_ms, error) &&
           syntax_read_duration(given[RETRY], 1, &schedule->retry_ms, error) &&
           syntax_read_duration(given[MAXDELAY], 1, &schedule->max_delay_ms, error) &&
           syntax_read_number(given[BACKOFF], 1, LARGEST_BACKOFF, &schedule->backoff, error) &&
           syntax_read_number(given[JITTER], 0, 1, &schedule->jitter, error) &&
           syntax_read_integer(given[ATTEMPTS], 1, MOST_ATTEMPTS, &schedule->attempts, error) &&
           schedule_check(schedule, error);
}

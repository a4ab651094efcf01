#include "tasks/ticks.h"

#include "tasks/calendar.h"
#include "tasks/clock.h"
#include "tasks/syntax.h"
#include "verb/verb.h"

enum {
    DEFAULT_TICKS = 5,
    MOST_TICKS = 100,
};

static bool write_ticks(struct args args, struct buffer *reply, struct buffer *error)
{
    enum {
        TZ,
        AFTER,
        COUNT,
        OPTION_COUNT
    };
    static const struct option options[] = {
        {{"TZ"}, true}, {{"AFTER"}, true}, {{"COUNT"}, true}, {{NULL}, false}};
    struct given given[OPTION_COUNT] = {[TZ].value = CALENDAR_DEFAULT_ZONE};
    int64_t time_ms = redis_clock_guess_ms(), count = DEFAULT_TICKS;
    if (!syntax_read(args, 3, options, given, error) ||
        !syntax_read_integer(given[AFTER], 0, LATEST_DEADLINE_MS, &time_ms, error) ||
        !syntax_read_integer(given[COUNT], 1, MOST_TICKS, &count, error))
        return false;
    resp_array(reply, (size_t)count);
    for (; count > 0; count--) {
        if (calendar_next_tick(args.at[2], given[TZ].value, time_ms, &time_ms, error) != CALENDAR_FOUND)
            return false;
        resp_integer(reply, time_ms);
    }
    return true;
}

static void show_ticks(struct request *request)
{
    struct buffer error = {0};
    if (write_ticks(request->args, &request->reply, &error))
        request_finish(request);
    else
        syntax_fail(request, &error);
}

void timeout_ticks(struct request *request)
{
    struct words command = WORDS("TIME");
    verb_require(request, &command, show_ticks);
}

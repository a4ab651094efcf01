/* restore.c: TIMEOUT RESTORE, which sets a task from its map. The fields that are options become the words of
 * a TIMEOUT SET, so that the same checks apply. The others say how far the task had come; see restore.lua. */
#include "tasks/commands.h"

#include "tasks/pack.h"
#include "tasks/schedule.h"
#include "tasks/stats.h"

#include <stdio.h>

/* Within each group the fields are handled alike. */
enum {
    EVERY,
    RETRY,
    MAXDELAY, /* milliseconds */
    RAW,
    RIGHT,
    NOOVERLAP, /* 0 or 1 */
    PAYLOAD,
    CRON,
    TZ,
    BACKOFF,
    ATTEMPTS,
    JITTER, /* as SET takes them */
    ID,
    DEADLINE,
    QUEUE,
    TYPE,
    STATE,
    ATTEMPT,
    NEXT_AT,
    REASON,
    FAILED_TICKS,
    TOKEN,
    FIELD_COUNT,
};

static const struct option fields[FIELD_COUNT + 1] = {
    [EVERY] = {{"every"}, true},
    [RETRY] = {{"retry"}, true},
    [MAXDELAY] = {{"maxdelay"}, true},
    [RAW] = {{"raw"}, true},
    [RIGHT] = {{"right"}, true},
    [NOOVERLAP] = {{"nooverlap"}, true},
    [PAYLOAD] = {{"payload"}, true},
    [CRON] = {{"cron"}, true},
    [TZ] = {{"tz"}, true},
    [BACKOFF] = {{"backoff"}, true},
    [ATTEMPTS] = {{"attempts"}, true},
    [JITTER] = {{"jitter"}, true},
    [ID] = {{"id"}, true},
    [DEADLINE] = {{"deadline"}, true},
    [QUEUE] = {{"queue"}, true},
    [TYPE] = {{"type"}, true},
    [STATE] = {{"state"}, true},
    [ATTEMPT] = {{"attempt"}, true},
    [NEXT_AT] = {{"next_at"}, true},
    [REASON] = {{"reason"}, true},
    [FAILED_TICKS] = {{"failed_ticks"}, true},
    [TOKEN] = {{"token"}, true},
};

struct set_command {
    struct slice words[2 * FIELD_COUNT];
    size_t count;
    char durations[MAXDELAY + 1][sizeof "9223372036854775807ms"];
};

static void add_option(struct set_command *set, const char *name, struct slice value)
{
    set->words[set->count++] = slice_of(name);
    if (value.data)
        set->words[set->count++] = value;
}

static bool translate(const struct given *map, struct set_command *set, struct buffer *error)
{
    for (int field = EVERY; field <= JITTER; field++) {
        int64_t number = 0, most = field <= MAXDELAY ? INT64_MAX : 1;
        if (!map[field].name)
            continue;
        if (field >= PAYLOAD) {
            add_option(set, map[field].name, map[field].value);
        } else if (!syntax_read_integer(map[field], 0, most, &number, error)) {
            return false;
        } else if (field <= MAXDELAY) {
            (void)snprintf(set->durations[field], sizeof set->durations[field], "%lldms", (long long)number);
            add_option(set, map[field].name, slice_of(set->durations[field]));
        } else if (number) {
            add_option(set, map[field].name, (struct slice){0});
        }
    }
    if (!map[DEADLINE].name || !map[QUEUE].name)
        return syntax_refuse(error, "syntax error: the map needs a deadline and a queue");
    bool stream = slice_is(map[TYPE].value, "stream");
    if (map[TYPE].name && !stream && !slice_is(map[TYPE].value, "list"))
        return syntax_refuse(error, "type is neither list nor stream");
    add_option(set, stream ? "STREAM" : "QUEUE", map[QUEUE].value);
    if (!map[CRON].name)
        add_option(set, "PXAT", map[DEADLINE].value);
    add_option(set, "NX", (struct slice){0});
    return true;
}

/* In the order that restore.lua reads. */
static bool pack_progress(const struct given *map, const struct schedule *schedule, struct buffer *out,
                          struct buffer *error)
{
    const char *state = map[STATE].name ? syntax_state_named(map[STATE].value) : "pending";
    int64_t deadline_ms = 0, attempt = 0, next_at_ms = 0, failed_ticks = 0;
    if (!state)
        return syntax_refuse(error, "state is not pending, delivered or dead");
    if (!syntax_read_integer(map[DEADLINE], 0, LATEST_DEADLINE_MS, &deadline_ms, error) ||
        !syntax_read_integer(map[NEXT_AT], 0, LATEST_DEADLINE_MS, &next_at_ms, error) ||
        !syntax_read_integer(map[ATTEMPT], 0, MOST_ATTEMPTS, &attempt, error) ||
        !syntax_read_integer(map[FAILED_TICKS], 0, LATEST_DEADLINE_MS, &failed_ticks, error) ||
        !syntax_check_size("reason", map[REASON].value, error))
        return false;
    if (strcmp(state, "delivered") == 0 && (!schedule->retry_ms || attempt == 0))
        return syntax_refuse(error, "a delivered task needs retry, and an attempt of 1 or more");
    pack_bytes(out, slice_of(state));
    pack_integer(out, deadline_ms);
    pack_integer(out, attempt);
    pack_integer_or_nil(out, next_at_ms);
    pack_bytes_or_nil(out, map[REASON].value);
    pack_integer_or_nil(out, failed_ticks);
    pack_token(out, map[TOKEN].value);
    return true;
}

void timeout_restore(struct request *request)
{
    static const struct operation_kind kind = {.action = "restore",
                                               .counter = &timeout_stats.scheduled,
                                               .run = schedule_run,
                                               .reply = schedule_reply};
    struct given map[FIELD_COUNT] = {0};
    struct set_command set = {.words[2] = request->args.at[2], .count = 3};
    struct schedule schedule;
    struct buffer error = {0}, values = {0};
    if (!syntax_read(request->args, 3, fields, map, &error) || !translate(map, &set, &error) ||
        !schedule_parse((struct args){set.words, set.count}, &schedule, &error) ||
        !pack_progress(map, &schedule, &values, &error)) {
        syntax_fail(request, &error);
        return;
    }
    struct operation *operation = operation_new(request, &kind, 1);
    struct buffer *row_values = schedule_add(&schedule, operation);
    buffer_move(&values, row_values);
    buffer_move(row_values, &values);
    operation_start(operation);
}

/* Cron expressions and zones. The input is a byte for the time, an expression, and after a line break a zone.
 * A refusal must say why. What is accepted must have ticks that rise, and none between two of them. */
#include "fuzz.h"
#include "tasks/calendar.h"

static int64_t tick_after(struct slice expression, struct slice zone, int64_t after_ms)
{
    struct buffer error = {0};
    int64_t tick_ms = 0;
    bool found = calendar_next_tick(&(struct calendar){expression, zone, false}, after_ms, &tick_ms,
                                    &error) == CALENDAR_FOUND;
    assert(found == (buffer_size(&error) == 0));
    assert(!found || (tick_ms > after_ms && tick_ms % 1000 == 0));
    buffer_free(&error);
    return found ? tick_ms : 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice rest = {(const char *)data + 1, size - 1}, line;
    if (size < 2 || !slice_split(&rest, '\n', &line))
        return 0;
    struct slice expression = fuzz_copy(line), zone = fuzz_copy(rest.size ? rest : SLICE("UTC"));
    /* Every ten minutes from the evening before Europe's clocks go back in 2027. */
    int64_t time_ms = INT64_C(1824926400000) + data[0] * INT64_C(600001);
    for (int i = 0; i < 3 && time_ms; i++) {
        int64_t tick_ms = tick_after(expression, zone, time_ms);
        assert(!tick_ms || tick_after(expression, zone, time_ms + (tick_ms - time_ms) / 2) == tick_ms);
        assert(!tick_ms || tick_after(expression, zone, tick_ms - 1) == tick_ms);
        time_ms = tick_ms;
    }
    fuzz_free(expression);
    fuzz_free(zone);
    return 0;
}

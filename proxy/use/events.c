#include "use/events.h"

#include "base/loop.h"
#include "coord/shared.h"
#include "resp/value.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#define SECTION "events"

static struct record {
    const char *name;
    int64_t noted_ms; /* by this proxy */
    int64_t stored_ms;
} records[EVENT_COUNT] = {
    [EVENT_SCRIPT] = {.name = "script"},
    [EVENT_READS_THINNED] = {.name = "reads-thinned"},
    [EVENT_READS_LOST] = {.name = "reads-lost"},
    [EVENT_CLOCKS_TRUSTED] = {.name = "clocks-trusted"},
};

static void read_times(void)
{
    ARRAY_FOREACH (struct record, record, records, EVENT_COUNT) {
        const struct shared_entry *entry = shared_find(SECTION, slice_of(record->name));
        if (!entry || !slice_to_integer(entry->value, &record->stored_ms))
            record->stored_ms = 0;
    }
}

void events_start(void)
{
    shared_on_change(SECTION, read_times);
}

int64_t event_time_ms(enum event_kind event)
{
    return MAX(records[event].noted_ms, records[event].stored_ms);
}

static void store(const struct record *record)
{
    char *time = alloc_printf("%" PRId64, record->noted_ms);
    shared_write(&(struct shared_change){SECTION, slice_of(record->name), .value = slice_of(time)}, 1, NULL,
                 NULL);
    free(time);
}

void event_note(enum event_kind event, int64_t time_ms)
{
    if (time_ms <= event_time_ms(event))
        return;
    records[event].noted_ms = time_ms;
    store(&records[event]);
}

void events_store(void)
{
    ARRAY_FOREACH (const struct record, record, records, EVENT_COUNT)
        if (record->noted_ms > record->stored_ms)
            store(record);
}

int64_t server_time_ms(struct slice info)
{
    int64_t time_ms = info_integer(info, "server_time_usec") / MILLISECOND_US;
    return time_ms > 0 ? time_ms : shared_now_ms();
}

bool stored_numbers_take(struct slice *text, int64_t *const *numbers, size_t count)
{
    struct slice word;
    for (size_t i = 0; i < count; i++)
        if (!slice_split(text, ' ', &word) || !slice_to_integer(word, numbers[i]))
            return false;
    return true;
}

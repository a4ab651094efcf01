/* events.h: when each of a few things last happened at any proxy, by Redis's clock. The times only rise. */
#pragma once

#include "base/buffer.h"

enum event_kind {
    EVENT_SCRIPT,         /* a client's script ran. While they keep coming, the time is a little ahead */
    EVENT_READS_THINNED,  /* see reads.h */
    EVENT_READS_LOST,     /* likewise */
    EVENT_CLOCKS_TRUSTED, /* LCN RESUME idle-clock */
    EVENT_COUNT,
};

void events_start(void);
/* In Unix milliseconds; 0 if never. */
int64_t event_time_ms(enum event_kind event);
/* It counts here at once, and on other proxies as soon as it is stored. */
void event_note(enum event_kind event, int64_t time_ms);
/* Stores the times that an error, or a write by another proxy, has kept out of the shared state. */
void events_store(void);

/* For the rest of this folder */

/* The Unix time in a reply to INFO. */
int64_t server_time_ms(struct slice info);
/* Takes that many numbers, separated by spaces, off the value of an entry of the shared state. */
MUST_CHECK bool stored_numbers_take(struct slice *text, int64_t *const *numbers, size_t count);

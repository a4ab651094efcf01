/* A cursor is the nonce, then `_slot-offset-time-passed` for each place, then a `c` that shows that it is not
 * cut short. Slots count from 1, so that no slot is 0, and of a whole entry 0 names are said to have passed.
 */
#include "feed/cursor.h"

#include <inttypes.h>
#include <stdlib.h>

void cursor_add(struct cursor *cursor, struct place place)
{
    cursor->places = alloc_resize(cursor->places, (cursor->count + 1) * sizeof place);
    cursor->places[cursor->count++] = place;
}

bool cursor_has(const struct cursor *cursor, int slot)
{
    for (size_t i = 0; i < cursor->count; i++)
        if (cursor->places[i].slot == slot)
            return true;
    return false;
}

void cursor_free(struct cursor *cursor)
{
    free(cursor->places);
    *cursor = (struct cursor){0};
}

static bool take_number(struct slice *text, int64_t most, int64_t *number)
{
    struct slice digits;
    return slice_split(text, '-', &digits) && slice_to_integer(digits, number) && *number <= most;
}

static bool parse_place(struct slice text, struct cursor *cursor)
{
    struct place place;
    int64_t slot;
    if (!take_number(&text, SLOT_COUNT, &slot) || !take_number(&text, INT64_MAX, &place.offset) ||
        !take_number(&text, INT64_MAX, &place.time_us) || !take_number(&text, WHOLE_ENTRY, &place.passed) ||
        text.size > 0 || cursor_has(cursor, (int)slot - 1))
        return false;
    place.slot = (int)slot - 1;
    place.passed = place.passed == 0 ? WHOLE_ENTRY : place.passed;
    cursor_add(cursor, place);
    return true;
}

bool cursor_parse(struct slice text, struct cursor *cursor)
{
    if (text.size == 0 || text.data[text.size - 1] != 'c')
        return false;
    text.size--;
    struct slice part;
    if (!slice_split(&text, '_', &part) || !slice_to_integer(part, &cursor->nonce))
        return false;
    while (slice_split(&text, '_', &part))
        if (!parse_place(part, cursor))
            return false;
    return cursor->count > 0;
}

void cursor_write(const struct cursor *cursor, struct buffer *out)
{
    struct buffer text = {0};
    buffer_printf(&text, "%" PRId64, cursor->nonce);
    for (size_t i = 0; i < cursor->count; i++) {
        const struct place *place = &cursor->places[i];
        buffer_printf(&text, "_%d-%" PRId64 "-%" PRId64 "-%" PRId64, place->slot + 1, place->offset,
                      place->time_us, place->passed == WHOLE_ENTRY ? 0 : place->passed);
    }
    buffer_append(&text, SLICE("c"));
    resp_bulk(out, buffer_slice(&text));
    buffer_free(&text);
}

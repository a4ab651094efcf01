#include "archive/latest.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    FIRST_CAPACITY = 1024,
    MOST_CAPACITY = 1024 * FIRST_CAPACITY,
};

#define COMPARE(first, second, field)                                                                        \
    (((first)->field > (second)->field) - ((first)->field < (second)->field))

static int by_place(const void *a, const void *b)
{
    const struct copy *first = a, *second = b;
    if (first->reader != second->reader)
        return COMPARE(first, second, reader);
    return first->file != second->file ? COMPARE(first, second, file) : COMPARE(first, second, offset);
}

static int by_key(const struct copy *first, const struct copy *second)
{
    if (first->digest[0] != second->digest[0])
        return COMPARE(first, second, digest[0]);
    return first->db != second->db ? COMPARE(first, second, db) : COMPARE(first, second, digest[1]);
}

/* Copies of one time are from version 0.1, which recorded none, or one copy that two readers have. The first
 * reader is the proxy's own. */
static int by_key_and_age(const void *a, const void *b)
{
    const struct copy *first = a, *second = b;
    int order = by_key(first, second);
    if (order == 0)
        order = COMPARE(second, first, at_ms);
    if (order == 0)
        order = COMPARE(first, second, reader);
    return order ? order : by_place(second, first);
}

static void drop_older(struct latest *latest)
{
    if (latest->count == 0)
        return;
    qsort(latest->at, latest->count, sizeof *latest->at, by_key_and_age);
    size_t kept = 1;
    for (size_t i = 1; i < latest->count; i++)
        if (by_key(&latest->at[kept - 1], &latest->at[i]) != 0)
            latest->at[kept++] = latest->at[i];
    latest->count = kept;
}

static void grow(struct latest *latest, size_t capacity)
{
    latest->capacity = capacity;
    latest->at = alloc_resize(latest->at, capacity * sizeof *latest->at);
}

static void make_room(struct latest *latest)
{
    size_t capacity = MAX(2 * latest->capacity, FIRST_CAPACITY);
    if (latest->capacity == 0 ||
        (capacity <= MOST_CAPACITY && latest->may_hold(latest, capacity * sizeof *latest->at))) {
        grow(latest, capacity);
        return;
    }
    drop_older(latest);
    if (latest->count <= latest->capacity / 4 * 3)
        return;
    /* They are now in order of their digests. One name in several databases has one digest. */
    latest->range.last = latest->at[latest->capacity / 4 * 3].digest[0];
    while (!digest_is_in(latest->range, &latest->at[latest->count - 1]))
        latest->count--;
    if (latest->count == latest->capacity)
        grow(latest, capacity);
}

void latest_add(struct latest *latest, const struct copy *copy)
{
    if (latest->count == latest->capacity)
        make_room(latest);
    if (digest_is_in(latest->range, copy))
        latest->at[latest->count++] = *copy;
}

void latest_finish(struct latest *latest)
{
    drop_older(latest);
    if (latest->count > 0)
        qsort(latest->at, latest->count, sizeof *latest->at, by_place);
}

bool latest_next_round(struct latest *latest)
{
    if (latest->range.last == UINT64_MAX)
        return false;
    /* Digests are spread evenly, so a range as wide as the last holds about as many keys. */
    uint64_t first = latest->range.last + 1, width = latest->range.last - latest->range.first;
    latest->range = (struct digest_range){first, first + MIN(width, UINT64_MAX - first)};
    latest->count = 0;
    return true;
}

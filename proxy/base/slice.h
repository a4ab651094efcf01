/* slice.h: borrowed runs of bytes. Keys and values may hold any byte, so none of this stops at a NUL. */
#pragma once

#include "base/alloc.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct slice {
    const char *data;
    size_t size;
};

/* The words of a command; at[0] is its name. */
struct args {
    struct slice *at;
    size_t count;
};

#define SLICE(literal) ((struct slice){"" literal, sizeof(literal) - 1})
/* For "%.*s" in a message: enough of the text to recognise it. */
#define SLICE_SHOWN(slice) (int)((slice).size < 128 ? (slice).size : 128), (slice).data

static inline struct slice slice_of(const char *text)
{
    return (struct slice){text, strlen(text)};
}

static inline struct slice slice_from(struct slice slice, size_t offset)
{
    return (struct slice){slice.data + offset, slice.size - offset};
}

/* The caller frees the copy's data. */
static inline struct slice slice_copy(struct slice slice)
{
    return (struct slice){alloc_copy(slice.data, slice.size), slice.size};
}

static inline bool slice_starts_with(struct slice slice, struct slice prefix)
{
    return slice.size >= prefix.size &&
           (prefix.size == 0 || memcmp(slice.data, prefix.data, prefix.size) == 0);
}

static inline bool slice_equal(struct slice a, struct slice b)
{
    return a.size == b.size && slice_starts_with(a, b);
}

static inline bool slice_contains(struct slice slice, struct slice part)
{
    return slice.size >= part.size && memmem(slice.data, slice.size, part.data, part.size) != NULL;
}

/* Whether the slice is this keyword, in any letter case. */
bool slice_is(struct slice slice, const char *keyword);

/* Drops this prefix, in any letter case, if the slice starts with it. */
bool slice_take_prefix(struct slice *slice, const char *prefix);

/* Reads an integer exactly as Redis does: no spaces, no plus sign, no leading zero. */
MUST_CHECK bool slice_to_integer(struct slice slice, int64_t *value);

/* Takes from `rest` all before the next `separator`, and the separator. False once `rest` is empty. */
bool slice_split(struct slice *rest, char separator, struct slice *part);
/* A copy with its ASCII letters in lower case, followed by a NUL. */
char *alloc_lower_case(struct slice text);

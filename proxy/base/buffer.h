/* buffer.h: memory, and bytes that are borrowed (a slice) or owned (a buffer). */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Allocation that cannot fail. The proxy holds no state, so without memory it just stops. */

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
/* An array that was never allocated is NULL, to which C does not allow adding even 0. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define ARRAY_FOREACH(type, item, array, count)                                                              \
    for (type *item = (array); item && item < (array) + (count); item++)
/* NOLINTEND(bugprone-macro-parentheses) */
#define CONTAINER_OF(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
/* Under AddressSanitizer freed memory is not kept for reuse, which would hide a use after free. */
#if defined(__SANITIZE_ADDRESS__)
#define SANITIZING_ADDRESSES
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define SANITIZING_ADDRESSES
#endif
#endif

#define MUST_CHECK __attribute__((warn_unused_result))
#define PRINTF_LIKE(at) __attribute__((format(printf, at, (at) + 1)))

void *alloc_zeroed(size_t size) __attribute__((returns_nonnull));
void *alloc_resize(void *memory, size_t size) __attribute__((returns_nonnull));
/* A copy of `size` bytes, followed by a NUL. */
char *alloc_copy(const char *bytes, size_t size) __attribute__((returns_nonnull));
char *alloc_printf(const char *format, ...) PRINTF_LIKE(1) __attribute__((returns_nonnull));

/* Borrowed runs of bytes. Keys and values may hold any byte, so none of this stops at a NUL. */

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

/* A growing queue of bytes. A zeroed buffer is valid and owns no memory.
 * Freed blocks are kept for reuse, so the steady state allocates nothing and an idle client holds nothing. */

struct buffer {
    char *block;
    size_t start; /* bytes before this offset were consumed */
    size_t end;   /* bytes from this offset on are free */
    size_t capacity;
};

static inline size_t buffer_size(const struct buffer *buffer)
{
    return buffer->end - buffer->start;
}

/* Valid until the buffer next changes. */
static inline struct slice buffer_slice(const struct buffer *buffer)
{
    return (struct slice){buffer->block ? buffer->block + buffer->start : "", buffer_size(buffer)};
}

void buffer_grow(struct buffer *buffer, size_t room);

/* Returns space for at least `room` bytes. The caller adds what it wrote there to `end`. */
static inline char *buffer_reserve(struct buffer *buffer, size_t room)
{
    if (!buffer->block || buffer->capacity - buffer->end < room)
        buffer_grow(buffer, room);
    return buffer->block + buffer->end;
}

static inline void buffer_append(struct buffer *buffer, struct slice bytes)
{
    if (bytes.size == 0)
        return;
    memcpy(buffer_reserve(buffer, bytes.size), bytes.data, bytes.size);
    buffer->end += bytes.size;
}

void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);
void buffer_vprintf(struct buffer *buffer, const char *format, va_list values)
    __attribute__((format(printf, 2, 0)));

/* Appends users' text as valid UTF-8 on one line: the bytes of broken sequences, of controls and of
 * direction marks become \xNN. */
void buffer_append_printable(struct buffer *buffer, struct slice text);

/* Drops bytes from the front, and the memory with the last of them. */
void buffer_consume(struct buffer *buffer, size_t size);

/* Appends all of `from` and empties it, without a copy if `to` was empty. */
void buffer_move(struct buffer *to, struct buffer *from);

/* Leaves the buffer empty and usable. */
void buffer_free(struct buffer *buffer);

/* The capacity of all buffers in use. */
size_t buffer_memory_in_use(void);

/* buffer.h: a growing queue of bytes. A zeroed buffer is valid and owns no memory.
 * Freed blocks are kept for reuse, so the steady state allocates nothing and an idle client holds nothing. */
#pragma once

#include "base/slice.h"

#include <stdarg.h>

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

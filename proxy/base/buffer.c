#include "base/buffer.h"

#include "base/text.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Allocation */

static void *checked(void *memory)
{
    if (!memory) {
        (void)fputs("lcnproxy: out of memory\n", stderr);
        abort();
    }
    return memory;
}

void *alloc_zeroed(size_t size)
{
    return checked(calloc(1, size ? size : 1));
}

void *alloc_resize(void *memory, size_t size)
{
    return checked(realloc(memory, size ? size : 1));
}

char *alloc_copy(const char *bytes, size_t size)
{
    char *copy = checked(malloc(size + 1));
    if (size)
        memcpy(copy, bytes, size);
    copy[size] = '\0';
    return copy;
}

char *alloc_printf(const char *format, ...)
{
    char *text = NULL;
    va_list values;
    va_start(values, format);
    int size = vasprintf(&text, format, values);
    va_end(values);
    return checked(size < 0 ? NULL : text);
}

/* Slices */

bool slice_is(struct slice slice, const char *keyword)
{
    return slice.size == strlen(keyword) &&
           (slice.size == 0 || strncasecmp(slice.data, keyword, slice.size) == 0);
}

bool slice_take_prefix(struct slice *slice, const char *prefix)
{
    size_t size = strlen(prefix);
    if (slice->size < size || !slice_is((struct slice){slice->data, size}, prefix))
        return false;
    *slice = slice_from(*slice, size);
    return true;
}

bool slice_to_integer(struct slice slice, int64_t *value)
{
    bool negative = slice.size > 0 && slice.data[0] == '-';
    size_t first = negative ? 1 : 0;
    if (slice.size == first || (slice.data[first] == '0' && slice.size > 1))
        return false;

    /* Summed as a negative number, which has room for INT64_MIN. */
    int64_t sum = 0;
    for (size_t i = first; i < slice.size; i++) {
        int digit = slice.data[i] - '0';
        if (digit < 0 || digit > 9 || __builtin_mul_overflow(sum, 10, &sum) ||
            __builtin_sub_overflow(sum, digit, &sum))
            return false;
    }
    if (!negative && sum == INT64_MIN)
        return false;
    *value = negative ? sum : -sum;
    return true;
}

bool slice_split(struct slice *rest, char separator, struct slice *part)
{
    if (rest->size == 0)
        return false;
    const char *found = memchr(rest->data, separator, rest->size);
    *part = (struct slice){rest->data, found ? (size_t)(found - rest->data) : rest->size};
    *rest = slice_from(*rest, part->size + (found ? 1 : 0));
    return true;
}

char *alloc_lower_case(struct slice text)
{
    char *lower = alloc_copy(text.data, text.size);
    for (size_t i = 0; i < text.size; i++)
        lower[i] = (char)tolower((unsigned char)lower[i]);
    return lower;
}

/* Buffers */

enum {
    SMALLEST_SHIFT = 8,
    LARGEST_SPARE_SHIFT = 21,
#ifdef SANITIZING_ADDRESSES
    SPARE_LIMIT = 0,
#else
    SPARE_LIMIT = 64 << 20,
#endif
};

struct spare {
    struct spare *next;
};

/* Capacities up to the largest spare are powers of two; spares[n] holds free blocks of 2^n bytes. */
static struct spare *spares[LARGEST_SPARE_SHIFT + 1];
static size_t spare_bytes;
static size_t bytes_in_use;

static size_t capacity_for(size_t size)
{
    if (size > (size_t)1 << LARGEST_SPARE_SHIFT)
        return size + size / 4;
    if (size <= (size_t)1 << SMALLEST_SHIFT)
        return (size_t)1 << SMALLEST_SHIFT;
    return (size_t)1 << (64 - __builtin_clzll(size - 1));
}

static struct spare **spares_of(size_t capacity)
{
    return capacity <= (size_t)1 << LARGEST_SPARE_SHIFT ? &spares[__builtin_ctzll(capacity)] : NULL;
}

static char *take_block(size_t capacity)
{
    bytes_in_use += capacity;
    struct spare **list = spares_of(capacity);
    if (!list || !*list)
        return alloc_resize(NULL, capacity);
    struct spare *spare = *list;
    *list = spare->next;
    __builtin_prefetch(*list, 1); /* every command takes a block, and the next would miss the cache */
    spare_bytes -= capacity;
    return (char *)spare;
}

void buffer_free(struct buffer *buffer)
{
    if (!buffer->block)
        return;
    bytes_in_use -= buffer->capacity;
    struct spare **list = spares_of(buffer->capacity);
    if (list && spare_bytes + buffer->capacity <= SPARE_LIMIT) {
        struct spare *spare = (struct spare *)(void *)buffer->block;
        spare->next = *list;
        *list = spare;
        spare_bytes += buffer->capacity;
    } else {
        free(buffer->block);
    }
    *buffer = (struct buffer){0};
}

void buffer_grow(struct buffer *buffer, size_t room)
{
    size_t size = buffer_size(buffer);
    /* Sliding is paid for by the bytes consumed since the last slide, which keeps appends linear. */
    if (buffer->block && buffer->start >= size / 4) {
        memmove(buffer->block, buffer->block + buffer->start, size);
        buffer->start = 0;
        buffer->end = size;
        if (buffer->capacity - size >= room)
            return;
    }
    size_t capacity = capacity_for(buffer->end + room);
    if (buffer->block && !spares_of(buffer->capacity)) {
        buffer->block = alloc_resize(buffer->block, capacity);
        bytes_in_use += capacity - buffer->capacity;
        buffer->capacity = capacity;
        return;
    }
    struct buffer grown = {.block = take_block(capacity), .end = size, .capacity = capacity};
    memcpy(grown.block, buffer_slice(buffer).data, size);
    buffer_free(buffer);
    *buffer = grown;
}

void buffer_vprintf(struct buffer *buffer, const char *format, va_list values)
{
    va_list again;
    va_copy(again, values);
    size_t size = (size_t)vsnprintf(NULL, 0, format, again);
    va_end(again);
    (void)vsnprintf(buffer_reserve(buffer, size + 1), size + 1, format, values);
    buffer->end += size;
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    buffer_vprintf(buffer, format, values);
    va_end(values);
}

void buffer_append_printable(struct buffer *buffer, struct slice text)
{
    while (text.size > 0) {
        size_t size = utf8_printable_size(text);
        if (size)
            buffer_append(buffer, (struct slice){text.data, size});
        else
            buffer_printf(buffer, "\\x%02x", (unsigned char)text.data[0]);
        text = slice_from(text, size ? size : 1);
    }
}

void buffer_consume(struct buffer *buffer, size_t size)
{
    buffer->start += size;
    if (buffer->start == buffer->end)
        buffer_free(buffer);
}

void buffer_move(struct buffer *to, struct buffer *from)
{
    if (buffer_size(to) == 0) {
        buffer_free(to);
        *to = *from;
        *from = (struct buffer){0};
    } else {
        buffer_append(to, buffer_slice(from));
        buffer_free(from);
    }
}

size_t buffer_memory_in_use(void)
{
    return bytes_in_use;
}

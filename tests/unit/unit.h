/* unit.h: cmocka, and what the unit tests share. */
#pragma once

#include "base/buffer.h"

#include <setjmp.h>
#include <stddef.h>
#include <stdlib.h>

/* It needs the headers above. */
#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))

#define assert_slice_equal(actual, expected)                                                                 \
    do {                                                                                                     \
        struct slice actual_ = (actual), expected_ = (expected);                                             \
        if (!slice_equal(actual_, expected_))                                                                \
            fail_msg("\"%.*s\" is not \"%.*s\"", SLICE_SHOWN(actual_), SLICE_SHOWN(expected_));              \
    } while (0)

/* Checks what a buffer holds against a literal, and empties it. */
#define assert_drains_to(buffer, literal)                                                                    \
    do {                                                                                                     \
        assert_slice_equal(buffer_slice(buffer), SLICE(literal));                                            \
        buffer_free(buffer);                                                                                 \
    } while (0)

/* The same numbers on every run. */
static inline size_t random_below(size_t bound)
{
    static unsigned short seed[3] = {1, 2, 3};
    return (size_t)nrand48(seed) % bound;
}

static inline void append_random(struct buffer *out, struct slice alphabet, size_t size)
{
    while (size-- > 0)
        buffer_append(out, (struct slice){alphabet.data + random_below(alphabet.size), 1});
}

/* A copy with no byte to spare, so that ASan sees a read past its end. The caller frees its data. */
static inline struct slice exact_copy(struct slice bytes)
{
    return (struct slice){memcpy(alloc_resize(NULL, bytes.size), bytes.data, bytes.size), bytes.size};
}

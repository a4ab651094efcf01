/* fuzz.h: what the libFuzzer targets share. A target aborts when a property does not hold. */
#pragma once

#include "base/buffer.h"

#include <assert.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A copy with no spare byte after it, so that the sanitizer sees a read past its end. */
static inline struct slice fuzz_copy(struct slice bytes)
{
    return (struct slice){memcpy(alloc_resize(NULL, bytes.size), bytes.data, bytes.size), bytes.size};
}

static inline void fuzz_free(struct slice copy)
{
    free((void *)copy.data);
}

/* Asserts that `read` writes the same account of the input however many bytes arrive at a time. */
static inline void fuzz_cuts(struct slice input,
                             void (*read)(struct slice input, size_t step, struct buffer *account))
{
    struct buffer whole = {0};
    read(input, input.size, &whole);
    const size_t steps[] = {1, 2 + input.size % 11, 1 + input.size / 2};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        struct buffer cut = {0};
        read(input, steps[i], &cut);
        assert(slice_equal(buffer_slice(&whole), buffer_slice(&cut)));
        buffer_free(&cut);
    }
    buffer_free(&whole);
}

/* How much of the input has arrived after one more step. */
static inline size_t fuzz_arrive(struct slice input, size_t arrived, size_t step)
{
    return input.size - arrived < step ? input.size : arrived + step;
}

/* marks.h: a set of the fingerprints by which packed stamps know their keys; see buckets.lua.
 *
 * It is a Bloom filter, so it may hold a fingerprint that was never added, and another one the next time. */
#pragma once

#include "base/buffer.h"

enum {
    SALT_SIZE = 8,
    FINGERPRINT_SIZE = 7,
};

/* Takes 12 bits for each that is expected, within `most_bytes`. That makes about one false mark in 150. */
struct marks *marks_new(int64_t expected, size_t most_bytes);
void marks_free(struct marks *marks);

void marks_add(struct marks *marks, uint64_t fingerprint);
bool marks_have(const struct marks *marks, uint64_t fingerprint);

uint64_t fingerprint_of_key(const char salt[SALT_SIZE], struct slice key);
/* As a bucket stores it. */
uint64_t fingerprint_read(const char bytes[FINGERPRINT_SIZE]);

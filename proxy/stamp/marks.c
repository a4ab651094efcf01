#include "stamp/marks.h"

#include "base/loop.h"

#include <openssl/evp.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    BITS_A_MARK = 12,
    PROBES = 4,
    LEAST_BITS = 1 << 22,
};

struct marks {
    uint64_t bit_count, seed;
    uint8_t bits[];
};

struct marks *marks_new(int64_t expected, size_t most_bytes)
{
    uint64_t bit_count = MIN((uint64_t)MAX(expected * BITS_A_MARK, LEAST_BITS), 8 * most_bytes);
    struct marks *marks = alloc_zeroed(sizeof *marks + bit_count / 8 + 1);
    marks->bit_count = bit_count;
    marks->seed = (uint64_t)clock_now_us();
    return marks;
}

void marks_free(struct marks *marks)
{
    free(marks);
}

static uint64_t next_bit(const struct marks *marks, uint64_t *hash)
{
    *hash = (*hash ^ *hash >> 31) * UINT64_C(0x9e3779b97f4a7c15);
    return (*hash >> 16) % marks->bit_count;
}

void marks_add(struct marks *marks, uint64_t fingerprint)
{
    uint64_t hash = fingerprint + marks->seed;
    for (int i = 0; i < PROBES; i++) {
        uint64_t bit = next_bit(marks, &hash);
        marks->bits[bit / 8] |= (uint8_t)(1 << bit % 8);
    }
}

bool marks_have(const struct marks *marks, uint64_t fingerprint)
{
    uint64_t hash = fingerprint + marks->seed;
    for (int i = 0; i < PROBES; i++) {
        uint64_t bit = next_bit(marks, &hash);
        if (!(marks->bits[bit / 8] >> bit % 8 & 1))
            return false;
    }
    return true;
}

uint64_t fingerprint_read(const char bytes[FINGERPRINT_SIZE])
{
    uint64_t number = 0;
    for (int i = 0; i < FINGERPRINT_SIZE; i++)
        number = number << 8 | (unsigned char)bytes[i];
    return number;
}

/* As locate_keys in buckets.lua has it. Looking the algorithm up takes longer than using it. */
uint64_t fingerprint_of_key(const char salt[SALT_SIZE], struct slice key)
{
    static EVP_MD *sha1;
    static EVP_MD_CTX *context;
    if (!sha1) {
        sha1 = EVP_MD_fetch(NULL, "SHA1", NULL);
        context = EVP_MD_CTX_new();
    }
    unsigned char digest[EVP_MAX_MD_SIZE] = {0};
    EVP_DigestInit_ex2(context, sha1, NULL);
    EVP_DigestUpdate(context, salt, SALT_SIZE);
    EVP_DigestUpdate(context, key.data, key.size);
    EVP_DigestFinal_ex(context, digest, NULL);
    return fingerprint_read((const char *)digest) >> 4;
}

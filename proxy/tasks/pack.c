#include "tasks/pack.h"

enum tag {
    TAG_SMALL_INTEGER = 0x00, /* plus the value */
    TAG_SHORT_STRING = 0xa0,  /* plus the size */
    TAG_NIL = 0xc0,
    TAG_FALSE = 0xc2,
    TAG_TRUE = 0xc3,
    TAG_DOUBLE = 0xcb,
    TAG_INTEGER_32 = 0xce,
    TAG_INTEGER_64 = 0xcf,
    TAG_STRING = 0xdb,
};

enum {
    LARGEST_SMALL_INTEGER = 127,
    LONGEST_SHORT_STRING = 31,
};

/* A tag, and then so many bytes of the number, the highest first. */
static void put(struct buffer *out, unsigned tag, uint64_t number, size_t size)
{
    char *at = buffer_reserve(out, size + 1);
    at[0] = (char)tag;
    for (size_t i = size; i > 0; i--, number >>= 8)
        at[i] = (char)number;
    out->end += size + 1;
}

void pack_nil(struct buffer *out)
{
    put(out, TAG_NIL, 0, 0);
}

void pack_boolean(struct buffer *out, bool value)
{
    put(out, value ? TAG_TRUE : TAG_FALSE, 0, 0);
}

void pack_integer(struct buffer *out, int64_t value)
{
    if (value <= LARGEST_SMALL_INTEGER)
        put(out, TAG_SMALL_INTEGER + (unsigned)value, 0, 0);
    else if (value <= UINT32_MAX)
        put(out, TAG_INTEGER_32, (uint64_t)value, sizeof(uint32_t));
    else
        put(out, TAG_INTEGER_64, (uint64_t)value, sizeof(uint64_t));
}

void pack_double(struct buffer *out, double value)
{
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    put(out, TAG_DOUBLE, bits, sizeof bits);
}

void pack_bytes(struct buffer *out, struct slice bytes)
{
    if (bytes.size <= LONGEST_SHORT_STRING)
        put(out, TAG_SHORT_STRING + (unsigned)bytes.size, 0, 0);
    else
        put(out, TAG_STRING, bytes.size, sizeof(uint32_t));
    buffer_append(out, bytes);
}

void pack_integer_or_nil(struct buffer *out, int64_t value)
{
    if (value)
        pack_integer(out, value);
    else
        pack_nil(out);
}

void pack_bytes_or_nil(struct buffer *out, struct slice bytes)
{
    if (bytes.data)
        pack_bytes(out, bytes);
    else
        pack_nil(out);
}

static bool read_serial(struct slice text, int64_t *serial)
{
    /* Beyond this, Lua would take two numbers for one. */
    return slice_to_integer(text, serial) && *serial > 0 && *serial < INT64_C(1) << 53;
}

void pack_token(struct buffer *out, struct slice token)
{
    struct slice first;
    int64_t firing = 0, pushed = 0;
    bool valid =
        slice_split(&token, '-', &first) && read_serial(first, &firing) && read_serial(token, &pushed);
    pack_integer(out, valid ? firing : 0);
    pack_integer(out, valid ? pushed : 0);
}

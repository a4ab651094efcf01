#include "lifecycle/inspect/packed_stamp.h"

#include <assert.h>

static int64_t read_big_endian(const char *bytes, size_t size)
{
    int64_t number = 0;
    for (size_t i = 0; i < size; i++)
        number = number << 8 | (unsigned char)bytes[i];
    return number;
}

struct stamp stamp_unpack(struct slice bytes)
{
    assert(bytes.size >= STAMP_SIZE);
    return (struct stamp){
        .lcn = read_big_endian(bytes.data, STAMP_LCN_SIZE),
        .written_ms = read_big_endian(bytes.data + STAMP_LCN_SIZE, STAMP_SIZE - STAMP_LCN_SIZE),
    };
}

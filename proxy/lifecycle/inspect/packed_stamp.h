/* packed_stamp.h: reading a stamp as stamp/format.lua packs it. A script that sent the numbers as well would
 * take Redis a fifth longer. */
#pragma once

#include "base/slice.h"

enum {
    STAMP_LCN_SIZE = 7,
    STAMP_SIZE = 13,
};

struct stamp {
    int64_t lcn, written_ms;
};

/* Reads the stamp that the bytes start with. There must be at least STAMP_SIZE of them. */
struct stamp stamp_unpack(struct slice bytes);

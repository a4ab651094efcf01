/* measure.h: what measure.lua says of a key. */
#pragma once

/* Each is 8 bytes, little-endian. One string of them costs both sides far less than an array would. */
enum measure_field {
    FIELD_ROW, /* in the batch */
    FIELD_BYTES,
    FIELD_TRAITS,
    FIELD_AGE_SECONDS,
    FIELD_IDLE_SECONDS,
    FIELD_COUNT,
};

enum trait {
    TRAIT_TYPE_MASK = 7, /* an enum key_type */
    TRAIT_HAS_TTL = 8,
    TRAIT_RULES_WOULD_DELETE = 16,
};

/* key_type.h: what TYPE answers, as a number. key_type.lua gives it inside a script. */
#pragma once

enum key_type {
    TYPE_STRING,
    TYPE_HASH,
    TYPE_LIST,
    TYPE_SET,
    TYPE_ZSET,
    TYPE_STREAM,
    TYPE_OTHER, /* of a module */
    TYPE_COUNT,
    TYPE_NONE, /* the key does not exist */
};
